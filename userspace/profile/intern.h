/*
 * Interning: giving equal things equal indexes.
 *
 * The things live in their owner's arrays, and an index holds only hashes and positions, so an
 * entry costs no allocation. Hashes are seeded, because the keys come from untrusted files. An
 * index that is all zero is empty.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define INTERN_NONE UINT32_MAX

struct intern_index {
    struct intern_slot *slots;
    uint32_t capacity;
    uint32_t count;
};

void intern_index_clear(struct intern_index *index);

/*
 * The position of the row whose first @key_size bytes equal those of @row, which is appended to
 * @rows if there is none. The key must hold no padding.
 */
uint32_t intern_row(struct intern_index *index, GArray *rows, const void *row, size_t key_size);
/* As intern_row(), but where it gives rows->len, the caller must append the row. */
uint32_t intern_claim_row(struct intern_index *index, GArray *rows, const void *key,
                          size_t key_size);
/* As intern_row(), but gives INTERN_NONE instead of appending. */
uint32_t intern_find_row(const struct intern_index *index, GArray *rows, const void *key,
                         size_t key_size);

/* A sequence of words, stored end to end with the others. */
struct word_run {
    uint32_t first;
    uint32_t length;
};

/* gcc drops any call to a function that only prefetches. */
#define PREFETCHER static inline __attribute__((always_inline)) void

PREFETCHER word_run_prefetch(struct word_run run, const GArray *words)
{
    enum {
        LINE_WORDS = 16
    };
    for (uint32_t i = 0; run.length && i < run.length + LINE_WORDS - 1; i += LINE_WORDS)
        __builtin_prefetch(&g_array_index(words, uint32_t, run.first + MIN(i, run.length - 1)));
}

/* The position in @runs of the sequence @key, whose words are appended to @words if it is new. */
uint32_t intern_run(struct intern_index *index, GArray *runs, GArray *words, const uint32_t *key,
                    uint32_t length);

/*
 * In a large index a lookup is a chain of cache misses. This reads ahead for up to INTERN_BATCH
 * keys that are about to be interned, so that their misses overlap. Without it, a report of a long
 * timeline takes 40% longer (`tools/bench reports timeline`).
 */
#define INTERN_BATCH 32
void intern_prefetch_runs(const struct intern_index *index, GArray *runs, GArray *words,
                          const struct word_run *keys, const uint32_t *key_words, uint32_t count);

/* Strings never move, and string 0 is "". */
struct string_set {
    GStringChunk *text;
    GPtrArray *strings;
    struct intern_index index;
};

void string_set_init(struct string_set *set);
void string_set_clear(struct string_set *set);
uint32_t string_set_add(struct string_set *set, const char *string);
/* 0 if it is absent. */
uint32_t string_set_find(const struct string_set *set, const char *string);

/* An empty array of @type. */
#define array_of(type) g_array_new(false, true, sizeof(type))
