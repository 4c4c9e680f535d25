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

struct item_set {
    uint8_t *items;
    uint32_t count;
    /* An item's number + 1, or 0. A power of two of them, at most a quarter in use. */
    uint32_t *slots;
    uint32_t slot_count;
};

static inline void item_set_clear(struct item_set *set)
{
    g_free(set->items);
    g_free(set->slots);
}

ALWAYS_INLINE uint32_t *item_set_slot(const struct item_set *set, const void *item, size_t size)
{
    for (uint64_t hash = XXH3_64bits(item, size);; hash++) {
        uint32_t *slot = &set->slots[hash & (set->slot_count - 1)];
        if (*slot == 0 || memcmp(set->items + (*slot - 1) * size, item, size) == 0)
            return slot;
    }
}

static inline void item_set_grow(struct item_set *set, size_t size)
{
    set->slot_count = MAX(set->slot_count * 4, 1024);
    set->items = g_realloc_n(set->items, set->slot_count / 4, size);
    g_free(set->slots);
    set->slots = g_new0(uint32_t, set->slot_count);
    for (uint32_t i = 0; i < set->count; i++)
        *item_set_slot(set, set->items + i * size, size) = i + 1;
}

/* Start with a zeroed set, and always give the same @size. */
ALWAYS_INLINE uint32_t item_set_intern(struct item_set *set, const void *item, size_t size)
{
    if (set->count == set->slot_count / 4)
        item_set_grow(set, size);
    uint32_t *slot = item_set_slot(set, item, size);
    if (*slot == 0) {
        memcpy(set->items + set->count * size, item, size);
        *slot = ++set->count;
    }
    return *slot - 1;
}
