/*
 * A set of equal-sized items, each stored once and numbered in order of arrival.
 *
 * The builder asks once for each row, so this is inlined around a constant item size; GHashTable's
 * calls and allocations would cost more than all the rest of the build.
 */
#pragma once

#include "tables/types.h"

#include <glib.h>
#include <string.h>
#include <xxhash.h>

struct pool {
    uint8_t *items;
    uint32_t count;
    /* An item's number + 1, or 0. A power of two of them, at most a quarter in use. */
    uint32_t *slots;
    uint32_t slot_count;
};

static inline void pool_clear(struct pool *pool)
{
    g_free(pool->items);
    g_free(pool->slots);
}

ALWAYS_INLINE uint32_t *pool_slot(const struct pool *pool, const void *item, size_t size)
{
    for (uint64_t hash = XXH3_64bits(item, size);; hash++) {
        uint32_t *slot = &pool->slots[hash & (pool->slot_count - 1)];
        if (*slot == 0 || memcmp(pool->items + (*slot - 1) * size, item, size) == 0)
            return slot;
    }
}

static inline void pool_grow(struct pool *pool, size_t size)
{
    pool->slot_count = MAX(pool->slot_count * 4, 1024);
    pool->items = g_realloc_n(pool->items, pool->slot_count / 4, size);
    g_free(pool->slots);
    pool->slots = g_new0(uint32_t, pool->slot_count);
    for (uint32_t i = 0; i < pool->count; i++)
        *pool_slot(pool, pool->items + i * size, size) = i + 1;
}

/* Start with a zeroed pool, and always give the same @size. */
ALWAYS_INLINE uint32_t pool_intern(struct pool *pool, const void *item, size_t size)
{
    if (pool->count == pool->slot_count / 4)
        pool_grow(pool, size);
    uint32_t *slot = pool_slot(pool, item, size);
    if (*slot == 0) {
        memcpy(pool->items + pool->count * size, item, size);
        *slot = ++pool->count;
    }
    return *slot - 1;
}
