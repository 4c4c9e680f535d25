/*
 * The stepper for V8. Its frames are on the native stack, and all keep the frame pointer.
 *
 * Below a frame's pointer is either a small integer that marks its type, or a context and then the
 * function. A run ends at the frame by which native code entered JavaScript.
 *
 * Many built-in functions make no frame. Under one, the frame pointer is still its caller's, and
 * the return address into that has to be *probed* for, on the stack and in the registers.
 */
#pragma once

#include "tables/runtimes/javascript/wasm.h"

enum {
    V8_FRAME_ENTRY = 1,
    V8_FRAME_CONSTRUCT_ENTRY = 2,
    V8_FRAME_EXIT = 3,
    V8_FRAME_TYPES = 40,
    V8_MAX_FRAME_BYTES = 1 << 24,
    V8_PROBED_WORDS = 64,
    V8_SHORT_CODE_BYTES = 32 << 10,
    /* Past this, a walk looks for no more sites that are new. */
    V8_SLOW_STEPS_IN_WALK = 3072,
};

ALWAYS_INLINE bool v8_is_builtin(struct language_walk *walk, uint64_t pc)
{
    return pc - v8_state(walk)->builtins_start < walk->runtime.loops[0].size &&
           v8_state(walk)->builtins_start;
}

/* The native walker steps a first frame that is not V8's, or not yet. */
ALWAYS_INLINE enum stop_reason v8_not_a_frame(struct language_walk *walk)
{
    return v8_state(walk)->is_first ? STOP_COMPLETE : STOP_LANGUAGE_BAD_FRAME;
}

/* How much of the frame there is, below its pointer. */
ALWAYS_INLINE uint64_t v8_filled_bytes(struct language_walk *walk)
{
    return walk->regs.interrupted && v8_is_filling_frame(walk)
               ? 0
               : walk->regs.value[REG_FP] - walk->regs.value[REG_SP];
}

ALWAYS_INLINE uint32_t v8_saved_offset(struct language_walk *walk)
{
    return (uint32_t)v8_integer(v8_frame_slot(walk, V8_FRAME_BYTECODE_OFFSET));
}

/* A frame that is being made or left has no offset. One of baseline code keeps an object there. */
ALWAYS_INLINE bool v8_may_be_interpreted(struct language_walk *walk)
{
    return walk->regs.value[REG_FP] - walk->regs.value[REG_SP] >= V8_FRAME_BYTECODE_OFFSET &&
           v8_is_object(v8_frame_slot(walk, V8_FRAME_BYTECODE)) &&
           !(uint32_t)v8_frame_slot(walk, V8_FRAME_BYTECODE_OFFSET);
}

/* The interpreter, or a bytecode's handler, is the leaf. The frame's copy of the offset may lag. */
ALWAYS_INLINE enum stop_reason v8_under_handler(struct language_walk *walk)
{
    bool is_in_regs = walk->regs.interrupted && v8_state(walk)->probes == 1 &&
                      walk->regs.value[V8_REG_BYTECODE] == v8_frame_slot(walk, V8_FRAME_BYTECODE);
    uint64_t offset = walk->regs.value[V8_REG_BYTECODE_OFFSET];
    walk->shows_first_frame &= !walk->regs.interrupted;
    return v8_in_interpreter(walk, is_in_regs && !(offset >> 24) &&
                                           offset + 1 >= v8_published(walk)->bytecode_data
                                       ? (uint32_t)offset
                                       : v8_saved_offset(walk));
}

/* Tries one more place for the return address: the words of the stack, and then the registers. */
OUTLINED enum stop_reason v8_probe(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    uint64_t sp = walk->regs.value[REG_SP], fp = walk->regs.value[REG_FP];
    uint64_t words = at_most((fp - sp - V8_FRAME_FUNCTION) / 8, V8_PROBED_WORDS);
    bool has_link = ARCH_LINK_REG >= 0 && walk->regs.interrupted;
    uint64_t spot = state->probes++;
    if (has_link)
        spot = spot ? spot - 1 : words + ARCH_LINK_REG;
    if (spot >= words + (walk->regs.interrupted ? REG_COUNT : 0)) {
        /* No compiled code is waiting, so the frame is the interpreter's, or is half made. */
        if (walk->regs.interrupted && v8_may_be_interpreted(walk))
            return v8_under_handler(walk);
        return v8_push_function_only(walk, !walk->regs.interrupted || words == V8_PROBED_WORDS);
    }

    uint64_t return_pc = spot < words ? v8_slot(walk, sp + 8 * spot)
                                      : walk->regs.value[opaque(spot - words) % REG_COUNT];
    if (!(uint32_t)return_pc || !(return_pc >> 16) || return_pc - sp < V8_MAX_FRAME_BYTES ||
        return_pc >> 48 || return_pc == state->pc + 1)
        return STOP_NONE;
    state->pc = return_pc - 1;
    state->is_guess = has_link ? state->probes > 1 || return_pc == v8_slot(walk, fp + 8)
                               : spot >= words || spot > (v8_slot(walk, sp) == fp);
    uint64_t before = return_pc == state->interpreter_pc ? 0 : v8_peek(walk, return_pc - 8);
    if (return_pc == state->interpreter_pc || v8_calls_bytecode_handler(before)) {
        state->interpreter_pc = return_pc;
        return v8_may_be_interpreted(walk) ? v8_under_handler(walk) : STOP_NONE;
    }
    if (v8_is_builtin(walk, return_pc) ||
        !(arch_ends_in_direct_call(before) || arch_ends_in_indirect_call(before)))
        return STOP_NONE;
    if (has_link && state->probes == 1 && v8_is_popping_frame(walk))
        return v8_push_function_only(walk, false);
    if (v8_recall_compiled(walk))
        return v8_go_to(walk, V8_PUSHING);
    return v8_find_code(walk, state->is_guess ? V8_SHORT_CODE_BYTES : V8_MAX_CODE_BYTES);
}

/* When the search for code has ended. */
ALWAYS_INLINE enum stop_reason v8_after_search(struct language_walk *walk, uint32_t result)
{
    enum {
        KIND_REGEXP = 3 /* in the versions whose frames do not say so */
    };
    struct v8_state *state = v8_state(walk);
    if (state->is_frameless) {
        if (result != V8_FOUND || state->code_kind <= v8_published(walk)->kind_baseline ||
            !v8_identify(walk, v8_code_owner(walk)))
            return v8_go_to(walk, V8_AT_FRAME);
        state->outer = state->function;
        state->is_first = false;
        state->last_closure = state->site_key = 0;
        return v8_go_to(walk, V8_IN_CODE);
    }
    if (!state->has_function) {
        if (result != V8_FOUND || state->code_kind != KIND_REGEXP)
            return v8_not_a_frame(walk);
        return v8_push_kind(walk, V8_REGEXP);
    }
    if (result == V8_FOUND && v8_code_is_frames(walk))
        return v8_go_to(walk, V8_IN_CODE);
    return state->is_first || state->probes ? v8_go_to(walk, V8_PROBING) : STOP_LANGUAGE_BAD_FRAME;
}

ALWAYS_INLINE enum stop_reason v8_at_marked_frame(struct language_walk *walk, uint64_t type)
{
    const struct v8_published *published = v8_published(walk);
    if (!type)
        return v8_not_a_frame(walk);
    if (type == published->frame_wasm)
        return v8_go_to(walk, v8_is_builtin(walk, v8_state(walk)->pc) ? V8_AT_UNKNOWN_WASM
                                                                      : V8_AT_WASM_FRAME);
    if (type == published->frame_regexp)
        return v8_push_kind(walk, V8_REGEXP);
    if (type == V8_FRAME_ENTRY || type == V8_FRAME_CONSTRUCT_ENTRY)
        return v8_go_to(walk, V8_LEAVING_ENTRY);
    v8_state(walk)->ends_run = type == published->frame_wasm_entry;
    return v8_go_to(walk, V8_LEAVING_FRAME);
}

/* Sets state->outer. */
ALWAYS_INLINE bool v8_identify_frame(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint64_t closure = v8_frame_slot(walk, V8_FRAME_FUNCTION);
    if (closure && closure == state->last_closure)
        return true;
    state->last_closure = 0;
    struct window *window = &v8_windows(walk)->closure;
    if (!v8_is_object(closure) ||
        !window_move(walk, window, closure - 1 + v8_published(walk)->function_shared, 8) ||
        !v8_identify(walk, window_word(window, 0)))
        return false;
    state->outer = state->function;
    state->last_closure = closure;
    return true;
}

/*
 * The frames that optimized code leaves when it is given up return to the start of a built-in
 * function. Padding comes before that, on a page that may not have been touched.
 */
ALWAYS_INLINE bool v8_returns_to_interpreter(struct language_walk *walk)
{
    enum {
        PADDING = 0xcc
    };
    uint64_t before = v8_peek(walk, walk->regs.runtime_pc - 8);
    return v8_calls_bytecode_handler(before) ||
           ((!before ||
             (before >> 56 == PADDING && walk->regs.runtime_pc % V8_CODE_ALIGNMENT == 0)) &&
            v8_may_be_interpreted(walk));
}

/* Moves on to the frame of state->outer, whose pc is known. */
ALWAYS_INLINE enum stop_reason v8_at_function(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint64_t runtime_pc = walk->regs.runtime_pc;
    if (state->outer.script_key == V8_WASM_SCRIPT_KEY)
        return v8_go_to(walk, V8_LEAVING_FRAME);
    if (!state->outer.script_key) {
        state->memo = (struct language_memo){{state->outer.key}};
        return language_knows(walk, state->outer.key) ? v8_go_to(walk, V8_PUSHING)
                                                      : v8_push_function_only(walk, false);
    }
    if (runtime_pc != state->interpreter_pc || walk->regs.interrupted) {
        if (!v8_is_builtin(walk, state->pc) && v8_recall_compiled(walk))
            return v8_go_to(walk, V8_PUSHING);
        if (walk->regs.interrupted || !v8_returns_to_interpreter(walk))
            return v8_is_builtin(walk, state->pc) ? v8_go_to(walk, V8_PROBING)
                                                  : v8_find_code(walk, V8_MAX_CODE_BYTES);
        state->interpreter_pc = runtime_pc;
    }
    return v8_in_interpreter(walk, v8_saved_offset(walk));
}

ALWAYS_INLINE enum stop_reason v8_at_frame(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint64_t size = v8_filled_bytes(walk);
    state->pc = walk->regs.runtime_pc - !walk->regs.interrupted;
    state->is_frameless = state->is_guess = state->is_rough = false;
    state->is_regexp = state->ends_run = false;
    state->probes = 0;
    if (size % 8 || size > V8_MAX_FRAME_BYTES)
        return v8_not_a_frame(walk);
    uint64_t marker = size ? v8_frame_slot(walk, V8_FRAME_MARKER) : 0;
    state->has_function = false;
    if (size && marker % 2 == 0 && marker / 2 < V8_FRAME_TYPES)
        return v8_at_marked_frame(walk, marker / 2);
    /* A built-in function that is making its frame, or has not filled it in. */
    if (!size || (size < V8_FRAME_FUNCTION && marker % 2))
        return state->is_first ? v8_go_to(walk, V8_LEAVING_FRAME) : STOP_LANGUAGE_BAD_FRAME;
    state->has_function = marker % 2 && v8_identify_frame(walk);
    if (state->has_function)
        return v8_at_function(walk);
    return state->is_first && !walk->first_file_offset ? v8_find_code(walk, V8_SHORT_CODE_BYTES)
                                                       : v8_not_a_frame(walk);
}

/* Node's own code keeps frame pointers. They lead to where JavaScript called it. */
ALWAYS_INLINE enum stop_reason v8_find_stray_run(struct language_walk *walk)
{
    const struct v8_published *published = v8_published(walk);
    uint64_t fp = walk->regs.value[REG_FP];
    if (fp % 8 || fp - walk->regs.value[REG_SP] > V8_MAX_FRAME_BYTES)
        return STOP_COMPLETE;
    uint64_t marker = v8_frame_slot(walk, V8_FRAME_MARKER);
    bool is_exit = marker == 2ULL * V8_FRAME_EXIT || marker == 2ULL * published->frame_api_exit ||
                   marker == 2ULL * published->frame_builtin_exit;
    /* Such a frame keeps the stack pointer of its call. */
    is_exit &= fp - v8_frame_slot(walk, V8_FRAME_FUNCTION) <= fp - walk->regs.value[REG_SP];
    if (v8_leave_frame(walk) != STOP_NONE)
        return STOP_COMPLETE;
    return v8_go_to(walk, is_exit ? V8_AT_FRAME : V8_STRAY);
}

ALWAYS_INLINE enum stop_reason v8_enter(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (!state->has_windows) {
        window_reset(&v8_windows(walk)->closure);
        window_reset(&v8_windows(walk)->shared);
        window_reset(&v8_windows(walk)->code);
        state->has_windows = true;
    }
    if (!walk->regs.runtime_pc)
        return v8_go_to(walk, V8_STRAY);
    if (!(walk->regs.known & REG_BIT(REG_FP)))
        return STOP_COMPLETE;
    state->is_first = true;
    state->is_guess = state->is_rough = state->has_function = false;
    state->pc = walk->regs.runtime_pc - !walk->regs.interrupted;
    if (walk->first_file_offset) {
        /* V8 may map them a second time, next to the code that it generates. */
        state->builtins_start =
            state->pc - (walk->first_file_offset - walk->runtime.loops[0].file_offset);
        walk->shows_first_frame = true;
        return v8_go_to(walk, V8_AT_FRAME);
    }

    uint64_t size = v8_filled_bytes(walk);
    bool is_half_made = !size || (size == 8 && v8_frame_slot(walk, V8_FRAME_MARKER) % 2);
    if (!walk->regs.interrupted ||
        !(v8_leave_frameless(walk) || (is_half_made && v8_leave_frame(walk) == STOP_NONE)))
        return v8_go_to(walk, V8_AT_FRAME);
    state->is_first = state->is_frameless = true;
    return v8_find_code(walk, V8_SHORT_CODE_BYTES);
}

/* Ends the work on a frame at once, with what is known. */
ALWAYS_INLINE enum stop_reason v8_give_up(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    bool is_named = state->has_function && language_knows(walk, state->outer.key);
    state->memo = (struct language_memo){{is_named ? state->outer.key : 0}};
    state->is_guess = true;
    return v8_go_to(walk, V8_PUSHING);
}

ALWAYS_INLINE enum stop_reason v8_do_stage(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (walk->just_entered)
        return v8_enter(walk);
    if (state->stage == V8_AT_FRAME)
        return v8_at_frame(walk);
    if (state->stage == V8_AT_CALLER)
        return v8_at_caller(walk);
    if (state->stage == V8_STRAY)
        return v8_find_stray_run(walk);
    if (state->slow_steps >= V8_SLOW_STEPS_IN_WALK)
        return v8_give_up(walk);
    state->slow_steps++;

    switch (state->stage) {
    case V8_PROBING:
        return v8_probe(walk);
    case V8_FINDING_CODE: {
        enum v8_search result = v8_search_code(walk);
        return result == V8_GOES_ON ? STOP_NONE : v8_after_search(walk, result);
    }
    case V8_IN_CODE:
        return v8_in_code(walk);
    case V8_IN_SAFEPOINTS:
        return v8_search_safepoints(walk);
    case V8_AT_DEOPT_POINT:
        return v8_find_translated_frame(walk);
    case V8_IN_TRANSLATION:
        return v8_search_translation(walk);
    case V8_AT_TRANSLATED_FRAME:
        return v8_at_translated_frame(walk);
    case V8_IN_BASELINE_TABLE:
        return v8_search_baseline_table(walk);
    case V8_IN_BYTECODE:
        return v8_in_bytecode(walk);
    case V8_IN_POSITIONS:
        return v8_search_positions(walk);
    case V8_AT_POSITION:
        return v8_at_position(walk);
    case V8_AT_FUNCTION:
        return v8_name_function(walk);
    case V8_OPENING_SOURCE:
        return v8_open_source(walk);
    case V8_SEEKING_BLOCK:
        return v8_seek_block(walk);
    case V8_COUNTING_LINES:
        return v8_count_block(walk);
    case V8_AT_FIRST_LINE:
        return v8_begin_text(walk);
    case V8_COPYING_TEXT:
        return v8_copy_text(walk);
    case V8_AT_WASM_FRAME:
        return v8_at_wasm_frame(walk);
    case V8_IN_WASM_TREE:
        return v8_search_wasm_tree(walk);
    case V8_IN_WASM_LIST:
        return v8_search_wasm_list(walk);
    case V8_AT_WASM_CODE:
        return v8_at_wasm_code(walk);
    case V8_AT_UNKNOWN_WASM:
        return v8_push_kind(walk, V8_WASM);
    case V8_IN_WASM_SECTIONS:
        return v8_search_wasm_sections(walk);
    case V8_IN_WASM_NAMES:
        return v8_search_wasm_names(walk);
    case V8_AT_WASM_NAME:
        return v8_send_wasm_name(walk);
    default:
        return v8_at_line(walk);
    }
}

OUTLINED enum stop_reason javascript_next(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    const struct v8_state *state = v8_state(walk);
    enum stop_reason stop = v8_do_stage(walk);
    if (stop == STOP_NONE && state->stage == V8_PUSHING)
        stop = v8_push_memo(walk);
    if (stop != STOP_NONE || state->stage < V8_LEAVING_FRAME)
        return stop;
    bool is_entry = state->stage == V8_LEAVING_ENTRY;
    stop = v8_leave_frame(walk);
    walk->regs.value[REG_SP] +=
        is_entry * V8_ENTRY_SAVED_BYTES + state->is_regexp * V8_REGEXP_SAVED_BYTES;
    return stop == STOP_NONE && (is_entry || state->ends_run) ? STOP_COMPLETE : stop;
}
