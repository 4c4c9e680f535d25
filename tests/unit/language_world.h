/*
 * The language walk's hooks on an array, which stands for a process's memory from MEMORY_START on.
 * For unit tests and fuzzers.
 */
#pragma once

#include "tables/runtimes/records.h"

#include <glib.h>
#include <string.h>

#define MEMORY_START 0x10000
#define MEMOS 1024

struct language_source {
    const uint8_t *memory;
    size_t memory_bytes;
    GHashTable *codes; /* a key to the GBytes of the struct language_code that was sent */
    struct language_entry entries[MAX_LANGUAGE_ENTRIES];
    uint64_t memos[MEMOS][4]; /* a key, and its struct language_memo */
};

#include "tables/runtimes/steppers.h"

ALWAYS_INLINE bool language_read(struct language_walk *walk, void *into, uint64_t size,
                                 uint64_t address)
{
    uint64_t offset = address - MEMORY_START, bytes = walk->source.memory_bytes;
    g_assert(size <= MAX_CODE_PIECE_BYTES);
    /* As the kernel's helper does when it fails. */
    memset(into, 0, size);
    if (offset > bytes || size > bytes - offset)
        return false;
    memcpy(into, walk->source.memory + offset, size);
    return true;
}

ALWAYS_INLINE bool language_stack_word(struct language_walk *walk, uint64_t address, uint64_t *word)
{
    return language_read(walk, word, sizeof(*word), address);
}

ALWAYS_INLINE void language_store(struct language_walk *walk, const struct language_entry *entry)
{
    walk->source.entries[walk->count] = *entry;
}

ALWAYS_INLINE bool language_knows(struct language_walk *walk, uint64_t key)
{
    return g_hash_table_contains(walk->source.codes, GSIZE_TO_POINTER(key));
}

OUTLINED bool language_send_code(struct language_walk *walk, uint64_t key)
{
    size_t size = offsetof(struct language_code, bytes) + code_used_bytes(&walk->code);
    g_hash_table_insert(walk->source.codes, GSIZE_TO_POINTER(key), g_bytes_new(&walk->code, size));
    return true;
}

OUTLINED bool language_recall(struct language_walk *walk, uint64_t key, struct language_memo *memo)
{
    const uint64_t *slot = walk->source.memos[key % MEMOS];
    memcpy(memo, slot + 1, sizeof(*memo));
    return slot[0] == key;
}

OUTLINED int language_remember(struct language_walk *walk, uint64_t key,
                               const struct language_memo *memo)
{
    uint64_t *slot = walk->source.memos[key % MEMOS];
    slot[0] = key;
    memcpy(slot + 1, memo, sizeof(*memo));
    return 0;
}

static inline GHashTable *language_codes_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
}

/* The caller has filled in the source, the descriptor and what is known of the thread. */
static inline enum stop_reason language_walk_all(struct language_walk *walk)
{
    enum stop_reason stop = STOP_NONE;
    language_reset(walk);
    for (int step = 0; step < LANGUAGE_MAX_STEPS && stop == STOP_NONE; step++) {
        walk->just_entered = step == 0;
        stop = language_next(walk);
    }
    return stop == STOP_NONE ? STOP_TOO_DEEP : stop;
}
