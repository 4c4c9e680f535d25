/*
 * CPython's frames, which form a chain from each thread state. How runs end depends on the version:
 *
 *     3.8 to 3.10  each frame has a native frame of the loop to itself
 *     3.11         at the frame that was innermost in the cframe before; the cframe is the anchor
 *     from 3.12    at an entry frame, which is the anchor
 *
 * As the loop of 3.11 or 3.12 starts, it links its cframe in before it fills it in. So there 3.12's
 * runs are held to their cframes too, which shows whether the first is real.
 */
#pragma once

#include "tables/runtimes/python/code.h"
#include "tables/runtimes/python/threads.h"

/*
 * A chain that leads nowhere may have begun at a stale pointer, and then its frames only look
 * right. Those of runs that reached their end are kept.
 */
OUTLINED enum stop_reason python_fail(struct language_walk *walk, enum stop_reason reason)
{
    if (!POINTERS_OK(walk))
        return reason;
    struct python_state *state = python_state(walk);
    walk->count = state->sure_count;
    if (!state->may_be_entering || !state->end_frame || state->next_cframe <= state->cframe) {
        walk->hint = 0;
        return reason;
    }
    /* Go on from the cframe before. The pointer to that may be stale too. */
    state->may_be_entering = false;
    state->run_flags = LANGUAGE_GUESSED;
    state->frame = state->end_frame;
    state->stage = PYTHON_AT_CFRAME;
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason python_end_run(struct language_walk *walk, uint64_t anchor)
{
    struct python_state *state = python_state(walk);
    /* A newer interpreter called an older one, so the two are in the wrong order. */
    if (anchor && anchor < state->last_anchor) {
        state->sure_count = 0;
        return python_fail(walk, STOP_LANGUAGE_BAD_FRAME);
    }
    state->anchor = anchor;
    state->may_be_entering = false;
    state->run_flags = 0;
    state->sure_count = walk->count + 1;
    return language_end_run(walk, anchor);
}

/* The outermost cframe is in the thread state and has no frames, so it ends a run but has none. */
ALWAYS_INLINE enum stop_reason python_step_cframe(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    state->cframe = state->next_cframe;
    state->end_frame = 0;
    state->stage = PYTHON_AT_FRAME;
    if (!python_read_word(walk, &state->next_cframe, state->cframe + offsets->cframe_previous) ||
        !python_read_word(walk, &state->end_frame, state->next_cframe + offsets->cframe_frame))
        return python_fail(walk, STOP_LANGUAGE_BAD_FRAME);
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason python_step_past_end(struct language_walk *walk)
{
    struct python_state *state = python_state(walk);
    state->stage =
        state->frame && state->follows_cframes ? PYTHON_AT_CFRAME : PYTHON_AT_INTERPRETER;
    if (state->follows_cframes)
        return python_end_run(walk, state->cframe);
    return walk->count > state->sure_count ? python_fail(walk, STOP_LANGUAGE_BAD_FRAME) : STOP_NONE;
}

ALWAYS_INLINE uint8_t python_frame_state(struct language_walk *walk)
{
    return window_byte(python_window(walk, PYTHON_COPY_FRAME), python_offsets(walk)->frame_state);
}

/* Before 3.11. */
ALWAYS_INLINE enum stop_reason python_push_object_frame(struct language_walk *walk, uint64_t key)
{
    const struct python_offsets *offsets = python_offsets(walk);
    int32_t last = (int32_t)python_int(walk, PYTHON_COPY_FRAME, offsets->frame_instruction);
    uint32_t position = last < 0 ? 0 : (uint32_t)last << (offsets->minor == 10);
    /* A generator that passes an exception on to another is in the chain, but in no loop. */
    bool is_suspended = walk->count && python_frame_state(walk) == offsets->state_suspended;
    enum stop_reason stop = language_push(walk, key, position, python_state(walk)->flags);
    return stop != STOP_NONE || is_suspended ? stop : python_end_run(walk, 0);
}

/* Where the bytecode that the frame runs begins, or 0. */
ALWAYS_INLINE uint64_t python_find_bytecode(struct language_walk *walk, uint64_t code)
{
    const struct python_offsets *offsets = python_offsets(walk);
    uint64_t index = python_int(walk, PYTHON_COPY_FRAME, offsets->frame_copy_index);
    if (!offsets->frame_copy_index || !index)
        return code + offsets->instance_bytes_of_code;
    uint64_t entries = python_code_word(walk, offsets->code_copies) + offsets->copies_entries;
    return python_fetch(walk, PYTHON_COPY_OBJECT, entries + 8 * index, 8)
               ? python_word(walk, PYTHON_COPY_OBJECT, 0)
               : 0;
}

ALWAYS_INLINE enum stop_reason python_push(struct language_walk *walk, uint64_t key,
                                           uint64_t position)
{
    struct python_state *state = python_state(walk);
    uint32_t flags = state->flags | state->run_flags | (state->is_compiled ? LANGUAGE_GUESSED : 0);
    state->is_compiled = false;
    return language_push(walk, key, (uint32_t)position, flags);
}

/* Pushes the frame that was fetched, from @frame, unless Python's own tracebacks leave it out. */
ALWAYS_INLINE enum stop_reason python_push_frame(struct language_walk *walk, uint64_t frame)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    /* From 3.14 the low bits say how the reference is counted. */
    uint64_t code = python_word(walk, PYTHON_COPY_FRAME, offsets->frame_code) & ~7ULL;
    uint64_t instruction = python_word(walk, PYTHON_COPY_FRAME, offsets->frame_instruction);
    bool has_returned = frame - state->dead_start < state->dead_end - state->dead_start;

    /*
     * A frame inside a run is at a call, so nothing of its code need be checked. Its function is
     * likely to have a version, as only calls inside a run give one.
     */
    uint64_t function_key = 0;
    if (offsets->function_version && walk->count > state->sure_count &&
        state->frame != state->end_frame && !has_returned)
        function_key = python_function_key(walk, code);
    if (function_key && language_knows(walk, function_key))
        return python_push(walk, function_key,
                           instruction - code - offsets->instance_bytes_of_code);

    if (!python_fetch(walk, PYTHON_COPY_CODE, code, offsets->code_bytes))
        return python_fail(walk, STOP_LANGUAGE_UNREADABLE);
    if (python_code_word(walk, offsets->object_type) != state->code_type)
        return python_fail(walk, STOP_LANGUAGE_BAD_FRAME);

    uint64_t position = 0;
    if (offsets->minor >= 11) {
        position = instruction - python_find_bytecode(walk, code);
        /* It is still being set up, or is a helper of the interpreter's. It starts at -2 or 0. */
        uint64_t first = python_int(walk, PYTHON_COPY_CODE, offsets->code_first_traceable);
        if (position + 2 < 2 * first + 2 && python_frame_state(walk) != offsets->state_generator)
            return STOP_NONE;
        if (has_returned)
            return python_fail(walk, STOP_LANGUAGE_BAD_FRAME);
        if (position >= 2 * python_code_word(walk, offsets->object_length))
            position = PYTHON_NO_POSITION;
    }
    uint64_t key = python_identify_code(walk, code, function_key);
    return offsets->minor < 11 ? python_push_object_frame(walk, key)
                               : python_push(walk, key, position);
}

ALWAYS_INLINE enum stop_reason python_step_frame(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    uint64_t frame = state->frame;
    if (frame == state->end_frame)
        return python_step_past_end(walk);
    if (!frame)
        return python_fail(walk, STOP_LANGUAGE_BAD_FRAME);
    if (!python_fetch(walk, PYTHON_COPY_FRAME, frame, offsets->frame_bytes))
        return python_fail(walk, STOP_LANGUAGE_UNREADABLE);
    state->frame = python_word(walk, PYTHON_COPY_FRAME, offsets->frame_previous);
    if (!offsets->state_entry || python_frame_state(walk) < offsets->state_entry)
        return python_push_frame(walk, frame);
    if (!state->follows_cframes)
        return python_end_run(walk, frame);
    return state->frame == state->end_frame ? STOP_NONE
                                            : python_fail(walk, STOP_LANGUAGE_BAD_FRAME);
}

OUTLINED enum stop_reason python_next(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    switch (python_state(walk)->stage) {
    case PYTHON_AT_FRAME:
        return python_step_frame(walk);
    case PYTHON_AT_CFRAME:
        return python_step_cframe(walk);
    case PYTHON_AT_THREAD:
        return python_step_thread(walk);
    case PYTHON_AT_INTERPRETER:
        return python_step_interpreter(walk);
    default:
        return python_start(walk);
    }
}
