/* What the fuzzers of language runtimes share: a walk of forged memory, and decoding its code. */
#pragma once

#include "tables/runtimes/runtime.h"
#include "tests/unit/language_world.h"

/* Asserts what the runtime promises of a function. @is_decoded is its decoder's result. */
typedef void function_check(const struct decoded_function *function, bool is_decoded);

/* A walk that knows only its runtime's kind. It lasts until the next call. */
static inline struct language_walk *language_use_begin(enum runtime_kind kind)
{
    static struct language_walk walk;
    memset(&walk, 0, offsetof(struct language_walk, scratch));
    memset(walk.source.memos, 0, sizeof(walk.source.memos));
    walk.runtime = (struct runtime_descriptor){.kind = kind, .flags = RUNTIME_READABLE};
    return &walk;
}

static inline void language_use_code(GBytes *record, const struct language_walk *walk,
                                     function_check *check)
{
    struct span span;
    span.bytes = g_bytes_get_data(record, &span.size);
    struct copied_code code;
    g_assert(copied_code_open(span, &code));

    /* The walk's own come first. */
    uint32_t positions[] = {1, 2, 3, 4, 0, 40, UINT32_MAX}, lines[G_N_ELEMENTS(positions)] = {0};
    for (size_t i = 0; i < MIN(4, walk->count); i++)
        positions[i] = walk->source.entries[i].position;
    g_autoptr(GString) name = g_string_new(NULL), file = g_string_new(NULL);
    struct decoded_function function = {.name = name, .file = file};
    check(&function, runtime_decode(&code, positions, G_N_ELEMENTS(positions), &function, lines));
}

/* Walks @memory, which is the process's from MEMORY_START on, and checks each function sent. */
static inline enum stop_reason language_use(struct language_walk *walk, struct span memory,
                                            function_check *check)
{
    g_autoptr(GHashTable) codes = walk->source.codes = language_codes_new();
    walk->source.memory = memory.bytes;
    walk->source.memory_bytes = memory.size;
    enum stop_reason stop = language_walk_all(walk);
    g_assert(stop < STOP_REASON_COUNT && walk->count <= MAX_LANGUAGE_ENTRIES);

    GHashTableIter each;
    g_hash_table_iter_init(&each, codes);
    for (void *record; g_hash_table_iter_next(&each, NULL, &record);)
        language_use_code(record, walk, check);
    return stop;
}
