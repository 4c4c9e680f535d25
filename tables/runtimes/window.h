/*
 * A window: a copy of the target's memory around one structure.
 *
 * A read costs far more than its bytes do, and the structures of neighbouring frames often lie
 * together. So a stepper keeps a window for each kind, in walk->scratch. It copies only what is
 * asked for until two structures in a row are near each other, and then reads ahead.
 *
 * A copy may be as old as the walk. That is no matter for what the stopped thread keeps alive.
 */
#pragma once

#include "tables/runtimes/language_walk.h"

#define WINDOW_COPY_BYTES 1024
/* Reading ahead stays in the structure's own page, as the next may be absent. */
#define WINDOW_PAGE_BYTES 4096

struct OVERLAY window {
    uint64_t start, size; /* of the copy */
    uint64_t at;          /* where in it the structure is */
    uint8_t bytes[WINDOW_COPY_BYTES];
};

/* Before each walk. */
ALWAYS_INLINE void window_reset(struct window *window)
{
    window->start = window->size = 0;
}

OUTLINED bool window_fill(struct language_walk *walk, struct window *window, uint64_t address,
                          uint64_t size)
{
    if (!POINTERS_OK(walk && window) || address % 8 || size - 1 >= WINDOW_COPY_BYTES / 2)
        return false;
    uint64_t in_page = address % WINDOW_PAGE_BYTES, spare = (WINDOW_COPY_BYTES - size) & ~7ULL;
    uint64_t below = 0, above = 0;
    if (window->start - address < WINDOW_COPY_BYTES / 2)
        below = in_page < spare ? in_page : spare;
    else if (address - window->start < window->size + WINDOW_COPY_BYTES / 2)
        above = -(address + size) % WINDOW_PAGE_BYTES;
    window->at = below;
    window->start = address - below;
    window->size = size = at_most(below + size + above, WINDOW_COPY_BYTES);
    if (language_read(walk, window->bytes, size, address - below))
        return true;
    window_reset(window);
    return false;
}

/* Moves to the structure at @address, a multiple of 8, of at most half of WINDOW_COPY_BYTES. */
ALWAYS_INLINE bool window_move(struct language_walk *walk, struct window *window, uint64_t address,
                               uint64_t size)
{
    window->at = address - window->start;
    return (window->at < window->size && window->at + size <= window->size && !(address % 8)) ||
           window_fill(walk, window, address, size);
}

/* The structure's fields. BPF copies a value that may be unaligned a byte at a time. */
ALWAYS_INLINE uint64_t window_word(const struct window *window, uint64_t offset)
{
    typedef uint64_t OVERLAY word;
    return *(const word *)(window->bytes + (opaque(window->at + offset) & (WINDOW_COPY_BYTES - 8)));
}

ALWAYS_INLINE uint32_t window_half(const struct window *window, uint64_t offset)
{
    typedef uint32_t OVERLAY half;
    return *(const half *)(window->bytes + (opaque(window->at + offset) & (WINDOW_COPY_BYTES - 4)));
}

ALWAYS_INLINE uint8_t window_byte(const struct window *window, uint64_t offset)
{
    return window->bytes[opaque(window->at + offset) & (WINDOW_COPY_BYTES - 1)];
}
