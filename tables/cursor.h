/*
 * A bounded reader of little-endian bytes. Every read of an untrusted file goes through one.
 *
 * A read past the end gives zero, and leaves the cursor failed and empty. So a parser reads a whole
 * record and checks once, and a loop over "while bytes are left" always ends.
 */
#pragma once

#include "tables/types.h"

#include <string.h>

/* Bytes that someone else owns. */
struct span {
    const uint8_t *bytes;
    size_t size;
};

/* The part of @span from @offset, of at most @size bytes. Empty if @offset is outside it. */
static inline struct span span_slice(struct span span, uint64_t offset, uint64_t size)
{
    if (offset >= span.size)
        return (struct span){0};
    uint64_t left = span.size - offset;
    return (struct span){span.bytes + offset, size < left ? size : left};
}

static inline struct span span_from(struct span span, uint64_t offset)
{
    return span_slice(span, offset, UINT64_MAX);
}

static inline bool span_starts_with(struct span span, struct span prefix)
{
    return span.bytes && span.size >= prefix.size &&
           memcmp(span.bytes, prefix.bytes, prefix.size) == 0;
}

/* The offset of the first @needle in @span, or the span's size. */
static inline size_t span_find(struct span span, struct span needle)
{
    const uint8_t *found =
        span.size ? memmem(span.bytes, span.size, needle.bytes, needle.size) : NULL;
    return found ? (size_t)(found - span.bytes) : span.size;
}

/* The bytes of a string literal, without its terminator. */
#define SPAN_INIT(literal)                              \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }
#define SPAN(literal) ((struct span)SPAN_INIT(literal))

struct cursor {
    const uint8_t *next;
    const uint8_t *end;
    bool failed;
};

ALWAYS_INLINE struct cursor cursor_over(struct span span)
{
    return (struct cursor){span.bytes, span.size ? span.bytes + span.size : span.bytes, false};
}

ALWAYS_INLINE struct cursor cursor_at(struct span span, uint64_t offset)
{
    return cursor_over(span_from(span, offset));
}

ALWAYS_INLINE size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

ALWAYS_INLINE void cursor_fail(struct cursor *cursor)
{
    cursor->next = cursor->end;
    cursor->failed = true;
}

ALWAYS_INLINE struct span cursor_span(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return (struct span){0};
    }
    struct span span = {cursor->next, size};
    if (size)
        cursor->next += size;
    return span;
}

/* An unsigned integer of 1 to 8 bytes. */
ALWAYS_INLINE uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return 0;
    }
    memcpy(&value, cursor->next, size);
    cursor->next += size;
    return value;
}

ALWAYS_INLINE int64_t cursor_int(struct cursor *cursor, size_t size)
{
    size_t unused_bits = 64 - 8 * size;
    return (int64_t)(cursor_uint(cursor, size) << unused_bits) >> unused_bits;
}

ALWAYS_INLINE uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_uint(cursor, 1);
}

ALWAYS_INLINE uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_uint(cursor, 4);
}

ALWAYS_INLINE uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_uint(cursor, 8);
}

ALWAYS_INLINE uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    if (!is_signed && cursor->next != cursor->end && *cursor->next < 0x80)
        return *cursor->next++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && (byte & 0x40) ? value | (~0x7fULL << shift) : value;
    }
    cursor_fail(cursor);
    return 0;
}

ALWAYS_INLINE uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

ALWAYS_INLINE int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/* The @size-byte integer at @offset, or zero if it is not all inside @span. */
ALWAYS_INLINE uint64_t span_uint(struct span span, uint64_t offset, size_t size)
{
    uint64_t value = 0;
    if (offset < span.size && size <= span.size - offset)
        memcpy(&value, span.bytes + offset, size);
    return value;
}
