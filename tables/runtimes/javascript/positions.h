/*
 * From an offset in code to a position in the source, by one table or two. Each is searched
 * from its start, a piece in each step, for the entry that covers state->target.
 */
#pragma once

#include "tables/runtimes/javascript/code.h"

enum {
    V8_TABLE_PIECE_BYTES = 256,
    V8_LONGEST_ENTRY_BYTES = 16,
    V8_ENTRIES_IN_STEP = 64,
    V8_BYTECODE_PIECE_BYTES = 512,
};

/* An entry's reader gives the offset of the next in the piece, or this if the search is over. */
#define V8_SEARCH_OVER UINT32_MAX

/* How far into the piece entries may start: 0 at the table's end, or if it is unreadable. */
OUTLINED uint32_t v8_fetch_table(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return 0;
    const struct v8_state *state = v8_state(walk);
    uint64_t size = at_most(state->end - state->cursor, V8_TABLE_PIECE_BYTES);
    if (state->cursor >= state->end ||
        !language_read(walk, v8_copy(walk, V8_COPY_TABLE), size, state->cursor))
        return 0;
    return (uint32_t)(size < V8_TABLE_PIECE_BYTES ? size : size - V8_LONGEST_ENTRY_BYTES);
}

ALWAYS_INLINE uint64_t v8_table_word(struct language_walk *walk, uint64_t at)
{
    return v8_load(v8_copy(walk, V8_COPY_TABLE) + (opaque(at) & (2 * V8_TABLE_PIECE_BYTES - 1)));
}

/* @read_entry is called with the walk and an offset in the piece. */
#define V8_SEARCH_TABLE(walk, read_entry)                                \
    ({                                                                   \
        uint32_t size = v8_fetch_table(walk), at = 0;                    \
        for (int i = 0; i < V8_ENTRIES_IN_STEP && at < size; i++)        \
            at = read_entry(walk, at);                                   \
        v8_state(walk)->cursor += at;                                    \
        at == V8_SEARCH_OVER ? V8_FOUND : size ? V8_GOES_ON : V8_FAILED; \
    })

/* Only the table of optimized code has positions in other functions than state->function. */
ALWAYS_INLINE enum stop_reason v8_find_position(struct language_walk *walk, uint64_t table,
                                                bool is_of_code)
{
    v8_open_bytes(walk, table);
    v8_state(walk)->is_in_code_table = is_of_code;
    v8_state(walk)->reached = -1;
    v8_state(walk)->position = 0;
    return v8_go_to(walk, V8_IN_POSITIONS);
}

/* The changes of the offset in the code, and of the position. The second has its sign lowest. */
OUTLINED uint32_t v8_read_position(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    uint64_t change = v8_varint(v8_table_word(walk, at), &at);
    state->reached =
        (int32_t)((uint32_t)state->reached + (change >> (v8_recipe(walk)->position_flag_bits & 7)));
    if (state->reached > state->target)
        return V8_SEARCH_OVER;
    change = v8_varint(v8_table_word(walk, at), &at);
    state->position += change >> 1 ^ -(change & 1);
    return (uint32_t)at;
}

OUTLINED enum stop_reason v8_search_positions(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    enum v8_search result = V8_SEARCH_TABLE(walk, v8_read_position);
    if (result == V8_GOES_ON)
        return STOP_NONE;
    if (result == V8_FAILED && state->cursor < state->end)
        return STOP_LANGUAGE_UNREADABLE;
    /* The compilers put slow paths after all else, and give them no entries. */
    if (result == V8_FAILED && state->is_in_code_table && !state->is_frameless)
        state->is_rough |= state->position || state->has_inlined;
    return v8_go_to(walk, state->is_in_code_table ? V8_AT_POSITION : V8_AT_FUNCTION);
}

/* Baseline code has an entry for its prologue, and then one for each bytecode: the code's size. */
OUTLINED uint32_t v8_read_baseline_entry(struct language_walk *walk, uint64_t at)
{
    enum {
        LAST_PREFIX = 3
    };
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    state->reached = (int32_t)((uint32_t)state->reached + v8_varint(v8_table_word(walk, at), &at));
    if (state->reached > state->target)
        return V8_SEARCH_OVER;
    if (state->bytecode_offset < 0) {
        state->bytecode_offset = 0;
        return (uint32_t)at;
    }
    uint64_t in_piece = (uint32_t)state->bytecode_offset - state->piece_offset;
    uint64_t code =
        v8_load(v8_copy(walk, V8_COPY_BYTECODE) + at_most(in_piece, 2 * V8_BYTECODE_PIECE_BYTES));
    bool has_prefix = (uint8_t)code <= LAST_PREFIX;
    uint32_t sizes = v8_layout(walk)->bytecode_sizes[(uint8_t)(has_prefix ? code >> 8 : code)];
    state->bytecode_offset += (int32_t)(sizes & 15);
    if (has_prefix)
        state->bytecode_offset += (int32_t)(1 + (sizes >> 4) * (code & 1 ? 3 : 1));
    return (uint32_t)at;
}

OUTLINED enum stop_reason v8_search_baseline_table(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    uint64_t bytecode = state->bytecode;
    state->piece_offset = state->bytecode_offset < 0 ? 0 : (uint32_t)state->bytecode_offset;
    uint64_t left = (uint32_t)v8_integer(v8_peek_field(walk, bytecode, V8_ARRAY_LENGTH));
    left = at_most(left > state->piece_offset ? left - state->piece_offset : 1,
                   2 * V8_BYTECODE_PIECE_BYTES);
    enum v8_search result = v8_layout(walk)->bytecode_sizes[0] &&
                                    language_read(walk, v8_copy(walk, V8_COPY_BYTECODE), left,
                                                  bytecode - 1 + v8_published(walk)->bytecode_data +
                                                      state->piece_offset)
                                ? V8_SEARCH_TABLE(walk, v8_read_baseline_entry)
                                : V8_FAILED;
    if (result == V8_GOES_ON)
        return STOP_NONE;
    state->position = 0;
    state->target = state->bytecode_offset;
    /* The prologue keeps its return address in a register, and nothing else leads there. */
    state->is_guess &= state->target >= 0;
    return v8_go_to(walk, result == V8_FOUND ? V8_IN_BYTECODE : V8_AT_FUNCTION);
}
