/*
 * The code near some addresses. It says in constant time whether a range comes within a margin of
 * one of them, and may say so of one that is a little further.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define VICINITY_MAX_CELLS (1 << 16)

struct vicinity {
    uint64_t first_vaddr, last_vaddr;
    uint64_t margin;
    unsigned cell_shift;
    uint32_t *counts; /* for each cell, the addresses before it; for g_free() */
};

static inline uint64_t vicinity_cell(const struct vicinity *near, uint64_t elf_vaddr)
{
    return (CLAMP(elf_vaddr, near->first_vaddr, near->last_vaddr) - near->first_vaddr) >>
           near->cell_shift;
}

/* @count is not 0. */
static inline void vicinity_init(struct vicinity *near, const uint64_t *elf_vaddrs, size_t count,
                                 uint64_t margin)
{
    *near = (struct vicinity){UINT64_MAX, 0, .margin = margin};
    for (size_t i = 0; i < count; i++) {
        near->first_vaddr = MIN(near->first_vaddr, elf_vaddrs[i]);
        near->last_vaddr = MAX(near->last_vaddr, elf_vaddrs[i]);
    }
    while (vicinity_cell(near, near->last_vaddr) >= VICINITY_MAX_CELLS)
        near->cell_shift++;
    near->counts = g_new0(uint32_t, VICINITY_MAX_CELLS + 1);
    for (size_t i = 0; i < count; i++)
        near->counts[vicinity_cell(near, elf_vaddrs[i]) + 1]++;
    for (size_t cell = 1; cell <= VICINITY_MAX_CELLS; cell++)
        near->counts[cell] += near->counts[cell - 1];
}

static inline bool vicinity_meets(const struct vicinity *near, uint64_t start_vaddr, uint64_t size)
{
    uint64_t from_vaddr = start_vaddr - MIN(start_vaddr, near->margin);
    uint64_t to_vaddr = start_vaddr + MIN(size + near->margin, ~start_vaddr);
    return to_vaddr >= near->first_vaddr && from_vaddr <= near->last_vaddr &&
           near->counts[vicinity_cell(near, to_vaddr) + 1] >
               near->counts[vicinity_cell(near, from_vaddr)];
}
