#include "profile/intern.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A smaller index stays in the CPU's cache. */
#define MIN_COUNT_TO_PREFETCH 8192

/* Open addressing with linear probing, at most half full. */
struct intern_slot {
    uint32_t hash;
    uint32_t entry; /* the position + 1; 0 in a free slot */
};

struct probe {
    const void *key;
    size_t size;
    const void *entries;
    size_t entry_size;
    const uint32_t *words;
};

typedef bool (*probe_equal)(const struct probe *probe, uint32_t position);

static uint32_t hash_of(const struct probe *probe)
{
    static gsize seed;
    if (g_once_init_enter(&seed))
        g_once_init_leave(&seed, (gsize)g_random_int() << 32 | g_random_int() | 1);
    return (uint32_t)XXH3_64bits_withSeed(probe->key, probe->size, seed);
}

static void grow(struct intern_index *index)
{
    uint32_t capacity = MAX(64, index->capacity * 2);
    struct intern_slot *slots = g_new0(struct intern_slot, capacity);
    for (uint32_t i = 0; i < index->capacity; i++) {
        if (!index->slots[i].entry)
            continue;
        uint32_t at = index->slots[i].hash & (capacity - 1);
        while (slots[at].entry)
            at = (at + 1) & (capacity - 1);
        slots[at] = index->slots[i];
    }
    g_free(index->slots);
    index->slots = slots;
    index->capacity = capacity;
}

/* The slot that holds the key, or the free one where it belongs. */
static inline struct intern_slot *find(const struct intern_index *index, uint32_t hash,
                                       const struct probe *probe, probe_equal equal)
{
    for (uint32_t at = hash;; at++) {
        struct intern_slot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->entry || (slot->hash == hash && equal(probe, slot->entry - 1)))
            return slot;
    }
}

/* The key's position, which is @next if the key is new. */
static inline uint32_t find_or_claim(struct intern_index *index, const struct probe *probe,
                                     probe_equal equal, uint32_t next)
{
    if (index->count >= index->capacity / 2)
        grow(index);
    uint32_t hash = hash_of(probe);
    struct intern_slot *slot = find(index, hash, probe, equal);
    if (!slot->entry) {
        *slot = (struct intern_slot){hash, next + 1};
        index->count++;
    }
    return slot->entry - 1;
}

void intern_index_clear(struct intern_index *index)
{
    g_free(index->slots);
    *index = (struct intern_index){0};
}

static bool row_equal(const struct probe *probe, uint32_t position)
{
    const char *row = (const char *)probe->entries + position * probe->entry_size;
    return memcmp(row, probe->key, probe->size) == 0;
}

uint32_t intern_claim_row(struct intern_index *index, GArray *rows, const void *key,
                          size_t key_size)
{
    struct probe probe = {key, key_size, rows->data, g_array_get_element_size(rows), NULL};
    return find_or_claim(index, &probe, row_equal, rows->len);
}

uint32_t intern_row(struct intern_index *index, GArray *rows, const void *row, size_t key_size)
{
    uint32_t position = intern_claim_row(index, rows, row, key_size);
    if (position == rows->len)
        g_array_append_vals(rows, row, 1);
    return position;
}

uint32_t intern_find_row(const struct intern_index *index, GArray *rows, const void *key,
                         size_t key_size)
{
    struct probe probe = {key, key_size, rows->data, g_array_get_element_size(rows), NULL};
    return index->count ? find(index, hash_of(&probe), &probe, row_equal)->entry - 1 : INTERN_NONE;
}

static bool run_equal(const struct probe *probe, uint32_t position)
{
    const struct word_run *run = (const struct word_run *)probe->entries + position;
    return run->length * sizeof(uint32_t) == probe->size &&
           (!probe->size || memcmp(probe->words + run->first, probe->key, probe->size) == 0);
}

uint32_t intern_run(struct intern_index *index, GArray *runs, GArray *words, const uint32_t *key,
                    uint32_t length)
{
    struct probe probe = {key, length * sizeof(*key), runs->data, 0, (uint32_t *)words->data};
    uint32_t position = find_or_claim(index, &probe, run_equal, runs->len);
    if (position == runs->len) {
        struct word_run run = {words->len, length};
        g_array_append_val(runs, run);
        g_array_append_vals(words, key, length);
    }
    return position;
}

static bool any_equal(G_GNUC_UNUSED const struct probe *probe, G_GNUC_UNUSED uint32_t position)
{
    return true;
}

void intern_prefetch_runs(const struct intern_index *index, GArray *runs, GArray *words,
                          const struct word_run *keys, const uint32_t *key_words, uint32_t count)
{
    if (index->count < MIN_COUNT_TO_PREFETCH)
        return;
    uint32_t found[INTERN_BATCH];
    for (uint32_t i = 0; i < count; i++)
        found[i] = hash_of(&(struct probe){.key = key_words + keys[i].first,
                                           .size = keys[i].length * sizeof(uint32_t)});
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch(&index->slots[found[i] & (index->capacity - 1)]);
    /* Each hash becomes the position that its key probably has, or INTERN_NONE. */
    for (uint32_t i = 0; i < count; i++)
        if ((found[i] = find(index, found[i], NULL, any_equal)->entry - 1) != INTERN_NONE)
            __builtin_prefetch(&g_array_index(runs, struct word_run, found[i]));
    for (uint32_t i = 0; i < count; i++)
        if (found[i] != INTERN_NONE)
            word_run_prefetch(g_array_index(runs, struct word_run, found[i]), words);
}

void string_set_init(struct string_set *set)
{
    *set = (struct string_set){.text = g_string_chunk_new(16384), .strings = g_ptr_array_new()};
    string_set_add(set, "");
}

void string_set_clear(struct string_set *set)
{
    g_string_chunk_free(set->text);
    g_ptr_array_unref(set->strings);
    intern_index_clear(&set->index);
}

static bool string_equal(const struct probe *probe, uint32_t position)
{
    return strcmp(((const char *const *)probe->entries)[position], probe->key) == 0;
}

uint32_t string_set_add(struct string_set *set, const char *string)
{
    struct probe probe = {.key = string, .size = strlen(string), .entries = set->strings->pdata};
    uint32_t position = find_or_claim(&set->index, &probe, string_equal, set->strings->len);
    if (position == set->strings->len)
        g_ptr_array_add(set->strings, g_string_chunk_insert(set->text, string));
    return position;
}

uint32_t string_set_find(const struct string_set *set, const char *string)
{
    struct probe probe = {.key = string, .size = strlen(string), .entries = set->strings->pdata};
    uint32_t entry = find(&set->index, hash_of(&probe), &probe, string_equal)->entry;
    return entry ? entry - 1 : 0;
}
