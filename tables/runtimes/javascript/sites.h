/*
 * From a frame whose function is known to the entries that it stands for: the function that is
 * running at its site, and each that has that one inlined.
 *
 * A site's memo has the innermost of them. Each inlined call has a memo for its caller.
 */
#pragma once

#include "tables/runtimes/javascript/function.h"
#include "tables/runtimes/javascript/translations.h"

enum v8_site_word {
    V8_SITE_FUNCTION,
    V8_SITE_PLACE, /* the line; state->is_rough, in bit 31; state->inlining, above that */
    V8_SITE_CODE,  /* state->code_seal x V8_MAX_CODE_BYTES + the offset in the code */
};

/* Moves walk->regs to the caller of their frame. */
OUTLINED enum stop_reason v8_leave_frame(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    uint64_t fp = walk->regs.value[REG_FP];
    uint64_t caller_fp = v8_slot(walk, fp), return_pc = v8_slot(walk, fp + 8);
    if (!return_pc)
        return STOP_STACK_UNREADABLE;
    language_step_to(walk, return_pc, fp + 16, caller_fp, 0);
    v8_state(walk)->is_first = false;
    return v8_go_to(walk, V8_AT_FRAME);
}

ALWAYS_INLINE enum stop_reason v8_push_memo(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    uint64_t word = state->memo.words[V8_SITE_PLACE];
    state->inlining = (uint32_t)(word >> 32);
    state->is_guess |= word >> 31 & 1;
    state->is_rough = false;
    if (language_push(walk, state->memo.words[V8_SITE_FUNCTION], word & INT32_MAX,
                      state->is_guess ? LANGUAGE_GUESSED : 0) != STOP_NONE)
        return STOP_TOO_DEEP;
    if (state->inlining)
        return v8_go_to(walk, V8_AT_CALLER);
    return v8_go_to(walk, state->is_frameless ? V8_AT_FRAME : V8_LEAVING_FRAME);
}

ALWAYS_INLINE bool v8_recall_site(struct language_walk *walk, uint64_t key)
{
    struct v8_state *state = v8_state(walk);
    state->site_key = key;
    return language_recall(walk, key, &state->memo) &&
           language_knows(walk, state->memo.words[V8_SITE_FUNCTION]);
}

OUTLINED enum stop_reason v8_at_line(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    state->memo.words[V8_SITE_FUNCTION] = state->function.key;
    state->memo.words[V8_SITE_PLACE] =
        state->line | (uint64_t)state->inlining << 32 | (uint64_t)state->is_rough << 31;
    state->memo.words[V8_SITE_CODE] =
        state->code_seal * V8_MAX_CODE_BYTES + (state->pc - state->code_start) % V8_MAX_CODE_BYTES;
    state->is_guess |= state->has_missed;
    if (state->function.key && state->site_key && !state->is_passing && !state->has_missed)
        language_remember(walk, state->site_key, &state->memo);
    return v8_go_to(walk, V8_PUSHING);
}

ALWAYS_INLINE enum stop_reason v8_at_position(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    state->inlining = (uint16_t)(state->position >> 31);
    if (!state->inlining)
        state->function = state->outer;
    else if (!v8_identify(walk, v8_inlined_function(walk)))
        return v8_leave_unnamed(walk);
    return v8_name_function(walk);
}

ALWAYS_INLINE enum stop_reason v8_at_translated_frame(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (!state->literal)
        return STOP_LANGUAGE_BAD_FRAME;
    if (!(state->inlining & V8_MAX_CALLERS)) {
        state->inlining = 0;
        state->function = state->outer;
    } else if (!v8_identify(walk, v8_literal(walk, state->literal - 1))) {
        return v8_leave_unnamed(walk);
    }
    return v8_go_to(walk, V8_IN_BYTECODE);
}

/* For a frame whose site cannot be told. */
ALWAYS_INLINE enum stop_reason v8_push_function_only(struct language_walk *walk, bool is_guess)
{
    struct v8_state *state = v8_state(walk);
    state->is_guess = is_guess;
    state->has_missed = false;
    state->position = state->site_key = 0;
    return v8_go_to(walk, V8_AT_POSITION);
}

OUTLINED enum stop_reason v8_at_caller(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    if (v8_recall_site(walk, key_mix(key_mix(state->outer.key, state->code_seal), state->inlining)))
        return v8_go_to(walk, V8_PUSHING);
    state->has_missed = false;
    if (!v8_open_code(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    if (v8_is_maglev(walk))
        return v8_go_to(walk, V8_AT_DEOPT_POINT);
    uint64_t record = v8_inlining_record(walk);
    if (!record)
        return STOP_LANGUAGE_BAD_FRAME;
    state->position = v8_peek(walk, record);
    return v8_go_to(walk, V8_AT_POSITION);
}

/* @offset is as the interpreter keeps it: from the pointer to the array of bytecode. */
ALWAYS_INLINE enum stop_reason v8_in_interpreter(struct language_walk *walk, uint32_t offset)
{
    struct v8_state *state = v8_state(walk);
    state->is_guess = state->has_missed = false;
    if (v8_recall_site(walk, key_mix(state->outer.key, ~(uint64_t)offset)))
        return v8_go_to(walk, V8_PUSHING);
    state->target = (int32_t)(offset + 1 - v8_published(walk)->bytecode_data);
    state->function = state->outer;
    state->inlining = 0;
    return v8_go_to(walk, V8_IN_BYTECODE);
}

/* A function points to its bytecode, or to its baseline code or its own interpreter, which do. */
OUTLINED enum stop_reason v8_in_bytecode(struct language_walk *walk)
{
    enum {
        MOST_HOPS = 3
    };
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    const struct v8_recipe *recipe = v8_recipe(walk);
    uint64_t data = v8_peek_field(walk, v8_state(walk)->function.shared, V8_FIRST_FIELD);
    for (int hop = 0; hop < MOST_HOPS; hop++) {
        uint32_t type = v8_open(walk, data, recipe->bytecode_positions + 8);
        if (type == v8_published(walk)->type_bytecode)
            return v8_find_position(walk, v8_field(walk, recipe->bytecode_positions), false);
        data = v8_field(walk, type == v8_published(walk)->type_code ? recipe->code_deopt_data
                                                                    : V8_FIRST_FIELD);
    }
    return v8_find_position(walk, 0, false);
}

/* Is there a memo for state->pc in this function, and is its code still there? */
ALWAYS_INLINE bool v8_recall_compiled(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (!v8_recall_site(walk, key_mix(state->outer.key, state->pc)))
        return false;
    state->code_start = state->pc - state->memo.words[V8_SITE_CODE] % V8_MAX_CODE_BYTES;
    state->code_seal = v8_seal_code(walk);
    return state->code_seal == state->memo.words[V8_SITE_CODE] / V8_MAX_CODE_BYTES;
}

/* Was the code that has been found made for the frame's function? */
ALWAYS_INLINE bool v8_code_is_frames(struct language_walk *walk)
{
    struct v8_state *state = v8_state(walk);
    if (state->code_kind == v8_published(walk)->kind_baseline) {
        /* Baseline code has its bytecode there; with some flags, an object that starts with it. */
        uint64_t bytecode = v8_frame_slot(walk, V8_FRAME_BYTECODE);
        if (v8_is_same(walk, state->deopt_data, bytecode))
            return true;
        state->deopt_data = v8_peek_field(walk, state->deopt_data, V8_FIRST_FIELD);
        return v8_is_same(walk, state->deopt_data, bytecode);
    }
    return state->code_kind > v8_published(walk)->kind_baseline &&
           v8_is_same(walk, v8_code_owner(walk), state->outer.shared);
}

/* When the code at state->pc is known to be that of state->outer. */
OUTLINED enum stop_reason v8_in_code(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    struct v8_state *state = v8_state(walk);
    state->has_missed = false;
    state->code_seal = v8_seal_code(walk);
    state->target = (int32_t)(state->pc - state->code_start);
    state->function = state->outer;
    state->inlining = 0;
    if (state->code_kind == v8_published(walk)->kind_baseline) {
        v8_open_bytes(walk, state->code_positions);
        state->bytecode = state->deopt_data;
        state->reached = 0;
        state->bytecode_offset = -1;
        return v8_go_to(walk, V8_IN_BASELINE_TABLE);
    }
    /* The site of a call is inside its instruction, and has the right position. */
    state->is_rough |= v8_layout(walk)->misplaces_branches && !v8_is_maglev(walk) &&
                       state->pc % ARCH_INSTRUCTION_ALIGNMENT == 0;
    state->has_inlined = v8_element(walk, state->deopt_data, V8_DEOPT_INLINED_COUNT);
    state->first_exit = (uint32_t)v8_integer(v8_element(
        walk, state->deopt_data, v8_recipe(walk)->deopt_inlinings + V8_DEOPT_FIRST_EXIT));
    if (v8_is_maglev(walk) || (uint32_t)state->target + 1 >= state->first_exit)
        return v8_find_safepoint(walk);
    return v8_find_position(walk, state->code_positions, true);
}
