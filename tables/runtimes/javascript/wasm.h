/*
 * From an address in WebAssembly's code to its function's number and name.
 *
 * The frame's instance leads to a NativeModule. That keeps each WasmCode in a tree by address, or
 * until V8 next looks one up, in a list. These are C++ objects whose layout no binary publishes, so
 * a WasmCode counts only if it points back to the module and covers the address.
 */
#pragma once

#include "tables/runtimes/javascript/sites.h"

enum {
    V8_WASM_CODE_BYTES = 64, /* of a WasmCode, as far as we read */
    V8_WASM_START = 8,
    V8_TREE_BEFORE_LIST = 32,
    V8_NODE_LEFT = 16,
    V8_NODE_RIGHT = 24,
    V8_NODE_KEY = 32,
    V8_NODE_VALUE = 40,
    V8_TREE_LEVELS = 48,
    V8_WASM_NEIGHBOURS = 256,
};

/* One memo serves all of a block, since no two functions share one. */
ALWAYS_INLINE uint64_t v8_wasm_site_key(struct language_walk *walk)
{
    uint64_t instance = v8_frame_slot(walk, V8_FRAME_FUNCTION);
    return key_mix(v8_isolate_key(walk, instance), v8_state(walk)->pc / V8_CODE_ALIGNMENT);
}

/* If @code is the WasmCode of state->pc, sets its start, its size and the function's number. */
OUTLINED bool v8_wasm_code_covers(struct language_walk *walk, uint64_t code)
{
    if (!POINTERS_OK(walk) ||
        !language_read(walk, v8_copy(walk, V8_COPY_OBJECT), V8_WASM_CODE_BYTES, code))
        return false;
    struct v8_state *state = v8_state(walk);
    state->code_start = v8_field(walk, V8_WASM_START);
    state->target = (int32_t)v8_field(walk, v8_recipe(walk)->wasm_code_number);
    state->code_bytes = (uint32_t)v8_field(walk, v8_recipe(walk)->wasm_code_size);
    state->wasm_code = code;
    return v8_field(walk, 0) == state->wasm_module && state->target >= 0 &&
           state->pc - state->code_start < state->code_bytes;
}

OUTLINED enum stop_reason v8_at_wasm_frame(struct language_walk *walk)
{
    enum {
        /* From the object that manages it: its address, its destructor's pointer, and that. */
        MANAGED = 8,
        SHARED_POINTER = 24
    };
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    const struct v8_recipe *recipe = v8_recipe(walk);
    if (language_recall(walk, v8_wasm_site_key(walk), &state->memo)) {
        state->wasm_module = state->memo.words[0];
        if (v8_wasm_code_covers(walk, state->memo.words[1]))
            return v8_go_to(walk, V8_AT_WASM_CODE);
    }
    uint64_t object = v8_frame_slot(walk, V8_FRAME_FUNCTION);
    for (int i = 0; i < V8_WASM_HOPS && recipe->wasm_path[i]; i++)
        object = v8_peek_field(walk, object, recipe->wasm_path[i]);
    state->wasm_module =
        v8_peek(walk, v8_peek(walk, v8_peek_field(walk, object, MANAGED) + SHARED_POINTER));
    state->cursor = v8_peek(walk, state->wasm_module + recipe->wasm_list - V8_TREE_BEFORE_LIST);
    state->wasm_code = 0;
    state->reached = 0;
    return v8_go_to(walk, V8_IN_WASM_TREE);
}

ALWAYS_INLINE enum stop_reason v8_found_wasm_code(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    state->memo = (struct language_memo){{state->wasm_module, state->wasm_code}};
    language_remember(walk, v8_wasm_site_key(walk), &state->memo);
    return v8_go_to(walk, V8_AT_WASM_CODE);
}

/* A node in each step, towards the last that starts at or before state->pc. */
OUTLINED enum stop_reason v8_search_wasm_tree(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (state->cursor && state->reached++ < V8_TREE_LEVELS &&
        language_read(walk, v8_copy(walk, V8_COPY_OBJECT), V8_NODE_VALUE + 8, state->cursor)) {
        bool is_before = v8_field(walk, V8_NODE_KEY) <= state->pc;
        state->wasm_code = is_before ? v8_field(walk, V8_NODE_VALUE) : state->wasm_code;
        state->cursor = v8_field(walk, is_before ? V8_NODE_RIGHT : V8_NODE_LEFT);
        return STOP_NONE;
    }
    if (state->wasm_code && v8_wasm_code_covers(walk, state->wasm_code))
        return v8_found_wasm_code(walk);
    state->cursor = v8_peek(walk, state->wasm_module + v8_recipe(walk)->wasm_list);
    state->end = v8_peek(walk, state->wasm_module + v8_recipe(walk)->wasm_list + 8);
    state->reached = 0;
    return v8_go_to(walk, V8_IN_WASM_LIST);
}

/* The list is nearly in order of address. So bisect it, and then try each side in turn. */
OUTLINED enum stop_reason v8_search_wasm_list(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    uint64_t count = (state->end - state->cursor) / 8, middle = state->cursor + count / 2 * 8;
    if (count > 1) {
        bool is_before = v8_peek(walk, v8_peek(walk, middle) + V8_WASM_START) <= state->pc;
        state->cursor = is_before ? middle : state->cursor;
        state->end = is_before ? state->end : middle;
        return STOP_NONE;
    }
    if (!count || state->reached >= V8_WASM_NEIGHBOURS)
        return v8_go_to(walk, V8_AT_UNKNOWN_WASM);
    uint64_t tried = (uint32_t)state->reached++;
    uint64_t entry = state->cursor + 8 * (tried / 2 ^ -(tried & 1));
    return v8_wasm_code_covers(walk, v8_peek(walk, entry)) ? v8_found_wasm_code(walk) : STOP_NONE;
}

/* A small leaf makes no frame, so the one that was found is its caller's, and comes next. */
ALWAYS_INLINE enum stop_reason v8_push_wasm(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    state->is_frameless = walk->regs.interrupted && v8_leave_wasm_leaf(walk);
    state->memo = (struct language_memo){{state->function.key}};
    return v8_go_to(walk, V8_PUSHING);
}

OUTLINED enum stop_reason v8_at_wasm_code(struct language_walk *walk)
{
    enum {
        HEADER_BYTES = 8
    };
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    state->function.key = v8_isolate_key(walk, v8_frame_slot(walk, V8_FRAME_FUNCTION));
    state->function.key =
        key_mix(key_mix(state->function.key, state->wasm_module), state->wasm_code);
    /* A later module may get all those addresses, but V8 maps its code at a random one. */
    state->function.key =
        key_mix(key_mix(state->function.key, state->code_start), (uint32_t)state->target);
    if (language_knows(walk, state->function.key))
        return v8_push_wasm(walk);
    uint64_t bytes = v8_peek(walk, state->wasm_module + v8_recipe(walk)->wasm_bytes);
    state->cursor = v8_peek(walk, bytes) + HEADER_BYTES;
    state->end = state->cursor - HEADER_BYTES + (uint32_t)v8_peek(walk, bytes + 8);
    state->reached = false; /* the section of names */
    state->literal = 0;     /* the size of the name */
    return v8_go_to(walk, V8_IN_WASM_SECTIONS);
}

/* The module's bytes are sections, and so are those of the one called "name": a kind and a size. */
OUTLINED enum stop_reason v8_search_wasm_sections(struct language_walk *walk)
{
    enum {
        CUSTOM = 0,
        FUNCTION_NAMES = 1,
        TITLE_BYTES = 5
    };
    const uint64_t title = 0x656d616e04;
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (!v8_fetch_table(walk))
        return v8_go_to(walk, V8_AT_WASM_NAME);
    uint8_t kind = (uint8_t)v8_table_word(walk, 0);
    uint64_t at = 1, size = (uint32_t)v8_varint(v8_table_word(walk, at), &at);
    bool has_names = state->reached && kind == FUNCTION_NAMES;
    if (has_names ||
        (!state->reached && kind == CUSTOM && (v8_table_word(walk, at) & 0xffffffffff) == title)) {
        if (state->cursor + at + size > state->end)
            return v8_go_to(walk, V8_AT_WASM_NAME);
        state->end = state->cursor + at + size;
        state->reached = true;
        size = has_names ? 0 : TITLE_BYTES;
        if (has_names)
            v8_varint(v8_table_word(walk, at), &at); /* their count */
    }
    state->cursor += at + size;
    return has_names ? v8_go_to(walk, V8_IN_WASM_NAMES) : STOP_NONE;
}

/* A function's number, the size of its name, and the name. */
OUTLINED uint32_t v8_read_wasm_name(struct language_walk *walk, uint64_t at)
{
    if (!POINTERS_OK(walk))
        return V8_SEARCH_OVER;
    struct v8_state *state = v8_state(walk);
    uint64_t number = v8_varint(v8_table_word(walk, at), &at);
    uint32_t size = v8_varint(v8_table_word(walk, at), &at) & INT32_MAX;
    if (number < (uint32_t)state->target)
        return (uint32_t)at + size;
    state->basis_cursor = state->cursor + at;
    if (number == (uint32_t)state->target && state->basis_cursor + size <= state->end)
        state->literal = size;
    return V8_SEARCH_OVER;
}

OUTLINED enum stop_reason v8_search_wasm_names(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    bool goes_on = V8_SEARCH_TABLE(walk, v8_read_wasm_name) == V8_GOES_ON;
    return goes_on ? STOP_NONE : v8_go_to(walk, V8_AT_WASM_NAME);
}

OUTLINED enum stop_reason v8_send_wasm_name(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    const struct v8_state *state = v8_state(walk);
    language_begin_code(walk);
    walk->code.numbers[V8_NUMBER_KIND] = V8_WASM_FUNCTION;
    walk->code.numbers[V8_NUMBER_WASM_FUNCTION] = (uint32_t)state->target;
    if (language_copy_code(walk, V8_PART_NAME, state->basis_cursor,
                           at_most(state->literal, V8_MAX_PIECE_BYTES)))
        language_send_code(walk, state->function.key);
    return v8_push_wasm(walk);
}
