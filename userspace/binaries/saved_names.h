/*
 * A binary's saved names: its functions' symbols, in a form that outlives the file.
 *
 * They come from .symtab, .dynsym, MiniDebugInfo, the PLT and Go's .gopclntab, and are one
 * position-independent block: a header, ranges in order of address that do not overlap, and
 * strings. Of several names for one function, only the one that a person would search for is kept.
 * An address outside every symbol's size has no name: the nearest symbol is another function.
 *
 * Building runs in workers. A lookup is bounded whatever the block holds, so it may run anywhere.
 */
#pragma once

#include "base/error.h"

#include <libelf.h>
#include <stdint.h>
#include <xxhash.h>

/* Feeds @digest the format's version and everything that saved_names_build() reads. Returns its
 * flags. */
uint32_t saved_names_digest(Elf *elf, XXH3_state_t *digest);
GBytes *saved_names_build(Elf *elf, GError **error);
/* The same bytes, which @sink gets a few at a time. */
typedef void (*byte_sink)(const void *bytes, size_t size, void *context);
/* A sink for a GByteArray. */
void append_to_array(const void *bytes, size_t size, void *array);
bool saved_names_write(Elf *elf, byte_sink sink, void *context, GError **error);
/* Far quicker, but good only for looking up @elf_vaddrs. */
GBytes *saved_names_build_near(Elf *elf, const uint64_t *elf_vaddrs, size_t count, GError **error);

/* What else the file holds, which tells the symbolizer whether it is worth opening again. */
enum names_flag {
    NAMES_HAS_DWARF = 1,
    NAMES_HAS_GO_TABLE = 2,
};

/* A view of a block. It owns nothing, and all zero is empty. */
struct saved_names {
    const struct name_range *ranges;
    size_t count;
    const char *strings;
    size_t strings_size;
    uint32_t flags;
    const char *debuglink; /* the debug file's name, or "" */
    uint32_t debuglink_crc;
};

/* Takes constant time. @bytes are 8-byte aligned. No lookup reads outside them. */
bool saved_names_open(struct saved_names *names, const void *bytes, size_t size, GError **error);

/*
 * The symbol that holds @elf_vaddr, or NULL. A symbol with no size names its own address, and the
 * function that the unwind table says starts there: @function_vaddr, or @elf_vaddr if unknown.
 */
const char *saved_names_find(const struct saved_names *names, uint64_t elf_vaddr,
                             uint64_t function_vaddr);
