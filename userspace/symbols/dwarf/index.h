/*
 * A file's index: where its units start, and which unit covers each address.
 *
 * It comes from the units' root entries. .debug_aranges would say the same, but clang leaves it
 * out, so in a program from several compilers it is there and incomplete.
 */
#pragma once

#include "symbols/dwarf/sections.h"

/* Lists where each unit starts and which addresses it covers. */
GBytes *dwarf_index(const struct dwarf_file *file);

/* The offset in .debug_info of the unit that holds the code or the entry, or NO_UNIT. */
#define NO_UNIT UINT64_MAX
uint64_t index_unit_of_code(const struct dwarf_file *file, uint64_t elf_vaddr);
uint64_t index_unit_of_entry(const struct dwarf_file *file, uint64_t entry_offset);

/* How many of the ascending @keys, which lie @stride words apart, are below @key. */
static inline size_t count_below(const uint64_t *keys, size_t count, size_t stride, uint64_t key)
{
    size_t low = 0;
    while (count > 0) {
        size_t half = count / 2;
        low += keys[(low + half) * stride] < key ? count - half : 0;
        count = half;
    }
    return low;
}
