/*
 * The key of a method, and the copy of its names and line table.
 *
 * A class that is loaded after another was unloaded often gets all the same addresses, so a key is
 * a hash of what is copied. That takes a dozen reads. But only a collection unloads classes, so the
 * key is remembered until the next one.
 */
#pragma once

#include "tables/runtimes/java/state.h"

#define JAVA_HAS_LINES 1
#define JAVA_MAX_TEXT_BYTES 1024
/* Past this, the copy counts only by its length. */
#define JAVA_HASHED_WORDS 128

/* Of the ConstMethod that was copied. */
ALWAYS_INLINE uint64_t java_method_field(struct language_walk *walk, uint64_t offset)
{
    return java_field(java_scratch(walk)->method, JAVA_METHOD_COPY_BYTES, offset);
}

ALWAYS_INLINE uint64_t java_code_size(struct language_walk *walk)
{
    return (uint16_t)java_method_field(walk, java_layout(walk)->constant_code_size);
}

/* Goes from state->method to its ConstMethod, and copies that. */
ALWAYS_INLINE bool java_open_method(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    state->method = java_read(walk, state->method + layout->method_constant, 8);
    return state->method &&
           language_read(walk, java_scratch(walk)->method,
                         at_most(layout->constant_bytes, JAVA_METHOD_COPY_BYTES), state->method);
}

/* A number that changes before any class is unloaded, or 0 if this collector has none. */
ALWAYS_INLINE uint64_t java_epoch(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    bool had_missed = java_state(walk)->has_missed;
    for (int i = 0; i < 2; i++)
        if (layout->uncounted_collectors[i] && java_global(walk, layout->uncounted_collectors[i]))
            return 0;
    /* The globals of a collector that is not in use may never have been in memory. */
    struct java_state *state = java_state(walk);
    state->has_missed = had_missed;
    /* The count of full collections follows that of all. */
    uint64_t counts =
        java_read(walk, java_global(walk, layout->collected_heap) + layout->collections, 8);
    return state->has_missed ? 0 : ~counts;
}

/* Sets the site's key, if that of the method that is open has been remembered. */
ALWAYS_INLINE bool java_recall_method(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    if (!state->knows_epoch)
        state->epoch = java_epoch(walk);
    state->knows_epoch = true;
    /* Redefinition frees methods without a collection, but gives the class a new pool. */
    uint64_t key = key_mix(key_mix(walk->key_seed, state->method), state->epoch);
    key = key_mix(key, java_method_field(walk, layout->constant_pool));
    key = key_mix(key, java_method_field(walk, layout->constant_words));
    key = key_mix(key, java_method_field(walk, layout->constant_code_size));
    state->method_memo_key = key;
    if (!state->epoch || !language_recall(walk, key, &java_scratch(walk)->memo))
        return false;
    state->site.method_key = java_scratch(walk)->memo.words[0];
    return true;
}

ALWAYS_INLINE bool java_copy_symbol(struct language_walk *walk, uint64_t part, uint64_t pointer)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t symbol = java_read(walk, pointer, 8);
    uint64_t size = java_read(walk, symbol + layout->symbol_length, 2);
    return size && language_copy_code(walk, part, symbol + layout->symbol_body,
                                      at_most(size, JAVA_MAX_TEXT_BYTES));
}

/*
 * A stale word on the stack can pass for a method, and what it leads to could be anybody's data. So
 * names are copied only through a pool whose class leads back to itself. After a redefinition, that
 * is by another pool.
 */
ALWAYS_INLINE bool java_copy_names(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t pool = java_method_field(walk, layout->constant_pool);
    uint64_t name = (uint16_t)java_method_field(walk, layout->constant_name);
    uint64_t class = java_read(walk, pool + layout->pool_holder, 8);
    uint64_t newest_pool = java_read(walk, class + layout->class_pool, 8);
    if (!class || java_read(walk, newest_pool + layout->pool_holder, 8) != class ||
        !java_copy_symbol(walk, JAVA_PART_NAME, pool + layout->pool_bytes + 8 * name) ||
        !java_copy_symbol(walk, JAVA_PART_CLASS, class + layout->class_name))
        return false;
    uint64_t source =
        java_read(walk, (layout->major <= 11 ? class : pool) + layout->source_index, 2);
    if (source && !java_copy_symbol(walk, JAVA_PART_SOURCE, pool + layout->pool_bytes + 8 * source))
        java_state(walk)->has_missed = true;
    return true;
}

/* Only the table's own end gives its size. What follows it is numbers too. */
ALWAYS_INLINE void java_copy_lines(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t start = layout->constant_bytes + java_code_size(walk);
    uint64_t end = 8ULL * (uint32_t)java_method_field(walk, layout->constant_words);
    if ((java_method_field(walk, layout->constant_flags) & JAVA_HAS_LINES) && start < end &&
        !language_copy_code(walk, JAVA_PART_LINES, java_state(walk)->method + start, end - start))
        java_state(walk)->has_missed = true;
}

OUTLINED uint64_t java_hash_code(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    typedef uint64_t OVERLAY word;
    const word *words = (const word *)walk->code.bytes;
    uint64_t size = code_used_bytes(&walk->code), whole = at_most(size / 8, JAVA_HASHED_WORDS);
    uint64_t key = key_mix(key_mix(walk->key_seed, java_state(walk)->method), size);
    key = key_mix(key, words[whole] & ((1ULL << 8 * (size & 7)) - 1));
    for (uint64_t i = 0; i < whole; i++)
        key = key_mix(key, words[i]);
    return key;
}

/* Gives the site the key of the method that is open, or 0, and sends its code if that is new. */
OUTLINED enum stop_reason java_send_method(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    state->site.method_key = 0;
    language_begin_code(walk);
    walk->code.numbers[JAVA_NUMBER_BIAS] = java_layout(walk)->number_bias;
    if (java_copy_names(walk)) {
        java_copy_lines(walk);
        uint64_t key = state->site.method_key = java_hash_code(walk);
        if (!language_knows(walk, key))
            language_send_code(walk, key);
        java_scratch(walk)->memo = (struct language_memo){{key}};
        if (state->epoch && !state->has_missed)
            language_remember(walk, state->method_memo_key, &java_scratch(walk)->memo);
    }
    return java_go(walk, JAVA_ADD_FRAME);
}
