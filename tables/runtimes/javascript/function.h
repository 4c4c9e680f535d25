/*
 * The key of a function, and the copy of its name and its script's.
 *
 * A script's ID is never used again in its isolate, and each function has a number in its script.
 * The thread and addresses tell isolates apart, so an object that moves is only sent again.
 */
#pragma once

#include "tables/runtimes/javascript/lines.h"

/* That of the functions by which JavaScript enters a module. They are not shown. */
#define V8_WASM_SCRIPT_KEY 1

/* Fills in state->function. False if @shared is no SharedFunctionInfo. */
OUTLINED bool v8_identify(struct language_walk *walk, uint64_t shared)
{
    enum {
        TYPE_WASM = 3
    };
    if (!POINTERS_OK(walk))
        return false;
    const struct v8_published *published = v8_published(walk);
    struct v8_state *state = v8_state(walk);
    struct v8_function *function = &state->function;
    struct window *window = &v8_windows(walk)->shared;
    if (!v8_is_object(shared) ||
        !window_move(walk, window, shared - 1, published->shared_flags + 8) ||
        v8_type(walk, window_word(window, 0)) != published->type_shared)
        return false;
    function->shared = shared;
    function->script = window_word(window, published->shared_script);
    /* The function's number follows its flags. */
    function->key = key_mix(window_word(window, published->shared_name),
                            window_half(window, published->shared_flags + 4));

    if (function->script != state->last_script) {
        uint32_t type = v8_open(walk, function->script, V8_SCRIPT_ID + 8);
        if (type == published->type_debug_info) {
            function->script = v8_field(walk, V8_DEBUG_INFO_SCRIPT);
            type = v8_open(walk, function->script, V8_SCRIPT_ID + 8);
        }
        if (type == V8_NO_TYPE)
            return false;
        state->last_script = function->script;
        state->last_script_key =
            type == published->type_script
                ? key_mix(v8_isolate_key(walk, function->script), v8_field(walk, V8_SCRIPT_ID))
                : 0;
        if (state->last_script_key && v8_integer(v8_field(walk, V8_SCRIPT_TYPE)) == TYPE_WASM)
            state->last_script_key = V8_WASM_SCRIPT_KEY;
    }
    function->script_key = state->last_script_key;
    function->key = key_mix(function->script_key ? function->script_key
                                                 : key_mix(walk->key_seed, function->shared),
                            function->key);
    return true;
}

/* When state->function has a key that is known, or 0. */
ALWAYS_INLINE enum stop_reason v8_after_naming(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint32_t past_offset = state->position >> 1 & 0x3fffffff;
    bool is_foreign = state->position & 1; /* in V8's own source */
    state->line = 0;
    if (!past_offset || is_foreign || !state->function.script_key || !state->function.key)
        return v8_go_to(walk, V8_AT_LINE);
    return v8_find_line(walk, past_offset - 1, V8_AT_LINE);
}

ALWAYS_INLINE enum stop_reason v8_leave_unnamed(struct language_walk *walk)
{
    v8_state(walk)->function.key = 0;
    return v8_after_naming(walk);
}

/* A ScopeInfo has its locals' names and properties, and then the function's two names. */
ALWAYS_INLINE enum stop_reason v8_name_from_scope(struct language_walk *walk, uint64_t scope)
{
    enum {
        LOCAL_COUNT = 24,
        MOST_LISTED_NAMES = 74, /* more are in a table */
        INFERRED_NAME = 16,
        START = 24
    };
    struct v8_state *state = v8_state(walk);
    uint64_t locals = (uint32_t)v8_integer(v8_field(walk, LOCAL_COUNT));
    uint64_t names = scope + 8 * (1 + v8_published(walk)->scope_first_local + locals +
                                  (locals > MOST_LISTED_NAMES ? 1 : locals));
    uint64_t start = v8_recipe(walk)->scope_start ? v8_field(walk, v8_recipe(walk)->scope_start)
                                                  : v8_peek_field(walk, names, START);
    state->pending[0] = v8_peek_field(walk, names, 0);
    if (v8_open(walk, state->pending[0], V8_STRING_FIRST) >= V8_STRING_TYPES ||
        !(uint32_t)v8_field(walk, V8_STRING_LENGTH))
        state->pending[0] = v8_peek_field(walk, names, INFERRED_NAME);
    if ((uint32_t)start || !state->pending[0])
        return v8_leave_unnamed(walk);
    state->pending_count = v8_open(walk, state->pending[0], V8_STRING_FIRST) < V8_STRING_TYPES;
    return v8_find_line(walk, (uint32_t)v8_integer(start), V8_AT_FIRST_LINE);
}

/* Has state->function sent, if need be, and then goes on to the line of state->position. */
OUTLINED enum stop_reason v8_name_function(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    const struct v8_published *published = v8_published(walk);
    struct v8_state *state = v8_state(walk);
    state->is_passing = false;
    if (language_knows(walk, state->function.key))
        return v8_after_naming(walk);
    if (v8_open(walk, state->function.shared, published->shared_flags + 8) !=
        published->type_shared)
        return v8_leave_unnamed(walk);
    state->pending_count = 0;
    /* Number 0 is the script's own code, which has no name. */
    if (state->function.script_key && !(v8_field(walk, published->shared_flags) >> 32))
        return v8_find_line(walk, 0, V8_AT_FIRST_LINE);

    state->pending[0] = v8_field(walk, published->shared_name);
    uint32_t type = v8_open(walk, state->pending[0], V8_STRING_SECOND + 16);
    if (type == published->type_scope && state->function.script_key)
        return v8_name_from_scope(walk, state->pending[0]);
    state->pending_count = type < V8_STRING_TYPES;
    state->line = 0;
    return v8_go_to(walk, V8_AT_FIRST_LINE);
}

ALWAYS_INLINE enum stop_reason v8_begin_text(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (state->is_passing) {
        state->function.key = key_mix(state->function.key, V8_NUMBER_FIRST_LINE);
        if (language_knows(walk, state->function.key))
            return v8_after_naming(walk);
    }
    language_begin_code(walk);
    walk->code.numbers[V8_NUMBER_KIND] = state->function.script_key ? V8_IN_SCRIPT : V8_BUILT_IN;
    walk->code.numbers[V8_NUMBER_FIRST_LINE] = state->line;
    walk->code.numbers[V8_NUMBER_FIRST_COLUMN] = state->line ? state->column : 0;
    state->part = V8_PART_NAME;
    return v8_go_to(walk, V8_COPYING_TEXT);
}

/* Appends state->text to state->part. */
OUTLINED bool v8_copy_piece(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return false;
    const struct v8_state *state = v8_state(walk);
    uint64_t part = state->part & 1, size = at_most(state->text_bytes, V8_MAX_PIECE_BYTES);
    if (!size || walk->code.part_bytes[part] >= V8_MAX_PIECE_BYTES)
        return true;
    uint8_t *head = walk->code.bytes + at_most(code_used_bytes(&walk->code), MAX_CODE_BYTES);
    head[0] = (uint8_t)size;
    head[1] = (uint8_t)((size | (state->unit_bytes == 2 ? V8_PIECE_IS_WIDE : 0)) >> 8);
    walk->code.part_bytes[part] += (uint16_t)(2 + size);
    return language_read(walk, head + 2, size, state->text);
}

/* One piece at a time. state->pending is a stack of the strings that are still to come. */
OUTLINED enum stop_reason v8_copy_text(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (state->has_missed)
        return v8_leave_unnamed(walk);
    if (!state->pending_count && state->part == V8_PART_NAME && state->function.script_key) {
        state->part = V8_PART_FILE;
        state->pending[0] = v8_peek_field(walk, state->function.script, V8_SCRIPT_NAME);
        state->pending_count = v8_open(walk, state->pending[0], V8_STRING_FIRST) < V8_STRING_TYPES;
        return STOP_NONE;
    }
    if (!state->pending_count) {
        language_send_code(walk, state->function.key);
        return v8_after_naming(walk);
    }

    uint64_t top = at_most(--state->pending_count, V8_PENDING_STRINGS - 1);
    enum v8_string form = v8_open_string(walk, state->pending[top], false);
    if (form == V8_FLAT_STRING && v8_copy_piece(walk))
        return STOP_NONE;
    if (form != V8_JOINED_STRING || top >= V8_PENDING_STRINGS - 1)
        return v8_leave_unnamed(walk);
    state->pending[top] = v8_field(walk, V8_STRING_SECOND);
    state->pending[top + 1] = v8_field(walk, V8_STRING_FIRST);
    state->pending_count += 2;
    return STOP_NONE;
}

/* For code that is not a function of its own, and is known only by its kind. */
OUTLINED enum stop_reason v8_push_kind(struct language_walk *walk, uint32_t kind)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    uint64_t key = key_mix(walk->key_seed, kind);
    if (!language_knows(walk, key)) {
        language_begin_code(walk);
        walk->code.numbers[V8_NUMBER_KIND] = kind;
        language_send_code(walk, key);
    }
    v8_state(walk)->memo = (struct language_memo){{key}};
    v8_state(walk)->is_regexp = v8_state(walk)->ends_run = kind == V8_REGEXP;
    return v8_go_to(walk, V8_PUSHING);
}
