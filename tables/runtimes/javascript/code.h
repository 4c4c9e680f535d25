/*
 * Finding the compiled code that holds an address.
 *
 * A function does not point to code that was made for one of its loops, or that it has given up,
 * so we search back from the address for the header of its object.
 */
#pragma once

#include "tables/runtimes/javascript/objects.h"

enum {
    V8_CODE_ALIGNMENT = 32,
    V8_SEARCHED_BYTES = 2048, /* in one step */
    V8_MAX_CODE_BYTES = 1 << 20,
    V8_SEALED_BYTES = 64,
};

/* A hash of the header at state->code_start, by which a memo knows its code. */
ALWAYS_INLINE uint64_t v8_seal_code(struct language_walk *walk)
{
    uint64_t seal = v8_state(walk)->code_start;
    struct window *window = &v8_windows(walk)->code;
    if (!window_move(walk, window, seal - v8_published(walk)->stream_header_bytes, V8_SEALED_BYTES))
        return 0;
    for (uint64_t at = 0; at < V8_SEALED_BYTES; at += 8)
        seal = key_mix(seal, window_word(window, at));
    return seal / V8_MAX_CODE_BYTES;
}

/* Fills in what the state has on the code at state->code_start. False if none starts there. */
ALWAYS_INLINE bool v8_open_code(struct language_walk *walk)
{
    enum {
        KIND = 15,
        READ_BYTES = 64
    };
    const struct v8_recipe *recipe = v8_recipe(walk);
    struct v8_state *state = v8_state(walk);
    uint64_t stream = state->code_start - v8_published(walk)->stream_header_bytes + 1;
    if (v8_open(walk, stream, READ_BYTES) != v8_published(walk)->type_stream ||
        (recipe->stream_code && v8_open(walk, v8_field(walk, recipe->stream_code), READ_BYTES) !=
                                    v8_published(walk)->type_code))
        return false;
    state->code_kind = v8_field(walk, recipe->code_flags) & KIND;
    state->code_bytes = (uint32_t)v8_field(walk, recipe->code_size);
    state->deopt_data = v8_field(walk, recipe->code_deopt_data);
    state->code_positions = v8_field(walk, recipe->code_positions);
    return true;
}

/* The search goes down from state->cursor, which is where a header may be, by state->target. */
ALWAYS_INLINE enum stop_reason v8_find_code(struct language_walk *walk, uint64_t most_bytes)
{
    struct v8_state *state = v8_state(walk);
    state->cursor =
        (state->pc & -(uint64_t)V8_CODE_ALIGNMENT) - v8_published(walk)->stream_header_bytes;
    state->target = (int32_t)most_bytes - V8_SEARCHED_BYTES;
    return v8_go_to(walk, V8_FINDING_CODE);
}

enum v8_search {
    V8_GOES_ON,
    V8_FOUND,
    V8_FAILED,
};

OUTLINED enum v8_search v8_search_code(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return V8_FAILED;
    struct v8_state *state = v8_state(walk);
    uint8_t *copy = v8_copy(walk, V8_COPY_CODE);
    uint64_t at = state->cursor % V8_SEARCHED_BYTES;
    if (state->pc - state->cursor > (uint32_t)state->target ||
        !language_read(walk, copy, at_most(at + 8, V8_SEARCHED_BYTES), state->cursor - at))
        return V8_FAILED;

    /* A map, or the new address of an object that has been moved. Few instructions look so. */
    for (int i = 0; i < V8_SEARCHED_BYTES / V8_CODE_ALIGNMENT; i++) {
        uint64_t word = v8_load(copy + (opaque(state->cursor) & (V8_SEARCHED_BYTES - 8)));
        bool is_last = opaque(state->cursor) % V8_SEARCHED_BYTES < V8_CODE_ALIGNMENT;
        state->cursor -= V8_CODE_ALIGNMENT;
        if (!(word & 0xffff000000000006))
            break;
        if (is_last)
            return V8_GOES_ON;
    }
    state->code_start = state->cursor + V8_CODE_ALIGNMENT + v8_published(walk)->stream_header_bytes;
    if (!v8_open_code(walk))
        return V8_GOES_ON;
    return state->pc - state->code_start < state->code_bytes ? V8_FOUND : V8_FAILED;
}

/* The SharedFunctionInfo that optimized code was made for. */
ALWAYS_INLINE uint64_t v8_code_owner(struct language_walk *walk)
{
    uint64_t owner = v8_element(walk, v8_state(walk)->deopt_data, v8_recipe(walk)->deopt_shared);
    return v8_open(walk, owner, V8_FIRST_FIELD + 8) == v8_published(walk)->type_shared_wrapper
               ? v8_field(walk, V8_FIRST_FIELD)
               : owner;
}

/* One of the objects that optimized code names, such as each function that it has inlined. */
ALWAYS_INLINE uint64_t v8_literal(struct language_walk *walk, uint32_t number)
{
    enum {
        WEAK = 2
    };
    uint64_t all = v8_element(walk, v8_state(walk)->deopt_data, v8_recipe(walk)->deopt_literals);
    return v8_element(walk, all, number) & ~(uint64_t)WEAK;
}

/* The record of state->inlining: the position of the call, and the number of the function. */
ALWAYS_INLINE uint64_t v8_inlining_record(struct language_walk *walk)
{
    enum {
        RECORD_BYTES = 16
    };
    struct v8_state *state = v8_state(walk);
    v8_open_bytes(walk, v8_element(walk, state->deopt_data, v8_recipe(walk)->deopt_inlinings));
    uint64_t record = state->cursor + RECORD_BYTES * (state->inlining - 1ULL);
    return record + RECORD_BYTES <= state->end ? record : 0;
}

/* The SharedFunctionInfo of state->inlining, or 0. */
ALWAYS_INLINE uint64_t v8_inlined_function(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint64_t record = v8_inlining_record(walk);
    if (!record)
        return 0;
    int32_t number = (int32_t)(v8_peek(walk, record + 4) >> 32);
    return number < 0 ? state->outer.shared : v8_literal(walk, (uint32_t)number);
}
