/*
 * What DWARF needs beyond the bounded cursor, through which all of it is read.
 *
 * A read past the end gives zero, and zero ends every list in DWARF. So a decoder needs no error
 * path for short input: it only has to stop when no bytes are left.
 */
#pragma once

#include "tables/cursor.h"

#include <glib.h>

static inline struct span span_of_bytes(GBytes *bytes)
{
    return (struct span){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

static inline void cursor_skip(struct cursor *cursor, uint64_t size)
{
    cursor_span(cursor, size);
}

/* cursor_uint() for a size, from 0 to 8, that is not a constant: one load instead of a call. */
static inline uint64_t cursor_sized(struct cursor *cursor, unsigned size)
{
    if (G_UNLIKELY(cursor_left(cursor) < 8))
        return size ? cursor_uint(cursor, size) : 0;
    uint64_t value = span_uint((struct span){cursor->next, 8}, 0, 8);
    cursor_skip(cursor, size);
    return size < 8 ? value & ((1ULL << 8 * size) - 1) : value;
}

/* Element @index of an array of numbers of @size bytes, or 0. */
static inline uint64_t span_element(struct span array, uint64_t index, unsigned size)
{
    struct cursor cursor = cursor_at(array, index <= UINT32_MAX ? index * size : UINT64_MAX);
    return cursor_sized(&cursor, size);
}

static inline struct span cursor_rest(const struct cursor *cursor)
{
    return (struct span){cursor->next, cursor_left(cursor)};
}

/* "" if the string does not end in bounds. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length =
        cursor_left(cursor) ? strnlen((const char *)cursor->next, cursor_left(cursor)) : 0;
    return (const char *)cursor_span(cursor, length + 1).bytes ?: "";
}

/* A block that starts with its length, whose form tells 32-bit DWARF from 64-bit. */
static inline struct cursor cursor_block(struct cursor *cursor, uint8_t *offset_size)
{
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_over(cursor_span(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length));
}
