/*
 * Finds the sampled thread's states: _PyRuntime lists the interpreters, newest first, and each of
 * those lists its PyThreadStates. A thread has frames in several if it is inside a subinterpreter.
 * walk->hint is the thread's state, in a process with one interpreter.
 */
#pragma once

#include "tables/runtimes/python/state.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/runtimes/python/x86_64.h"
#else
#include "tables/runtimes/python/aarch64.h"
#endif

ALWAYS_INLINE bool python_find_global(struct language_walk *walk, uint64_t *address,
                                      const struct python_global *global)
{
    *address = walk->load_bias + global->elf_vaddr;
    return !global->is_got_slot || python_read_word(walk, address, *address);
}

/* The C libraries put a thread's own data just above its stack, but for the main thread. */
ALWAYS_INLINE bool python_is_on_stack(const struct language_walk *walk, uint64_t address)
{
    uint64_t sp = walk->regs.value[REG_SP];
    return sp <= address &&
           address < (sp < walk->thread_pointer ? walk->thread_pointer : walk->entry_sp);
}

/* Is the thread in the first instructions of the interpreter's loop? */
ALWAYS_INLINE bool python_is_in_prologue(const struct language_walk *walk)
{
    return walk->regs.runtime_pc - walk->load_bias - python_layout(walk)->loop_vaddr < 384;
}

/* Is the thread state that was fetched the sampled thread's? */
ALWAYS_INLINE bool python_is_own_thread(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    /* Up to 3.12 any thread may borrow a subinterpreter's state, which keeps its maker's ID. */
    if (python_state(walk)->has_subinterpreters && offsets->thread_cframe)
        return python_is_on_stack(walk,
                                  python_word(walk, PYTHON_COPY_THREAD, offsets->thread_cframe));
    uint64_t id = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_id);
    if (!walk->thread_pointer)
        return walk->is_main_thread && id == python_state(walk)->main_thread_id;
    return walk->thread_pointer - id <= PYTHON_MAX_PTHREAD_BYTES;
}

/*
 * Goes on to the frames of the thread state that was fetched, if it is ours and has any. One with
 * none says nothing: it may be that of a dead thread, or of one that has yet to start.
 */
OUTLINED bool python_enter_thread(struct language_walk *walk)
{
    if (!POINTERS_OK(walk) || !python_is_own_thread(walk))
        return false;
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);

    state->end_frame = 0;
    if (offsets->thread_frame) {
        state->frame = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_frame);
        if (offsets->thread_base_frame)
            state->end_frame = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_base_frame);
    } else {
        state->next_cframe = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_cframe);
        state->dead_start = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_stack_top);
        state->dead_end = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_stack_limit);
        python_read_word(walk, &state->frame, state->next_cframe + offsets->cframe_frame);
        state->may_be_entering = !walk->count && python_is_in_prologue(walk) &&
                                 python_is_on_stack(walk, state->next_cframe);
        state->follows_cframes = !offsets->state_entry || state->may_be_entering;
    }
    if ((!state->frame || state->frame == state->end_frame) && !state->may_be_entering)
        return false;

    /* Before 3.10 nothing shows who borrowed a state; before 3.11, which of two is the inner. */
    bool is_doubtful = offsets->minor < 10 || (offsets->minor < 11 && walk->count);
    state->flags = state->next_interpreter && is_doubtful ? LANGUAGE_GUESSED : 0;
    state->is_compiled = offsets->thread_executor
                             ? python_word(walk, PYTHON_COPY_THREAD, offsets->thread_executor)
                             : python_layout(walk)->hides_jit && walk->may_have_generated_code;
    state->last_anchor = state->anchor;
    state->stage = state->follows_cframes ? PYTHON_AT_CFRAME : PYTHON_AT_FRAME;
    return true;
}

/* A state that was freed can look as it did, so its neighbour must still point to it. */
ALWAYS_INLINE bool python_follow_hint(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    if (!walk->hint || !python_fetch(walk, PYTHON_COPY_THREAD, walk->hint, offsets->thread_bytes))
        return false;
    uint64_t previous = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_previous);
    uint64_t link = previous ? previous + offsets->thread_next
                             : state->next_interpreter + offsets->interpreter_threads;
    if (!python_read_word(walk, &state->thread, link) || state->thread != walk->hint)
        return false;
    state->interpreter = state->next_interpreter;
    state->next_interpreter = 0;
    if (python_enter_thread(walk))
        return true;
    state->next_interpreter = state->interpreter;
    return false;
}

OUTLINED enum stop_reason python_start(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_LANGUAGE_BAD_FRAME;
    const struct python_layout *layout = python_layout(walk);
    const struct python_offsets *offsets = &layout->offsets;
    struct python_state *state = python_state(walk);
    for (int copy = 0; copy < PYTHON_COPIES; copy++)
        window_reset(python_window(walk, copy));
    if (!python_find_global(walk, &state->interpreter, &layout->runtime) ||
        !python_find_global(walk, &state->code_type, &layout->code_type) ||
        !python_fetch(walk, PYTHON_COPY_OBJECT, state->interpreter + offsets->runtime_interpreters,
                      offsets->interpreters_main_thread + 8))
        return STOP_LANGUAGE_UNREADABLE;
    state->next_interpreter = python_word(walk, PYTHON_COPY_OBJECT, 0);
    state->main_thread_id =
        python_word(walk, PYTHON_COPY_OBJECT, offsets->interpreters_main_thread);
    state->has_subinterpreters = state->next_interpreter !=
                                 python_word(walk, PYTHON_COPY_OBJECT, offsets->interpreters_main);
    state->stage = PYTHON_AT_INTERPRETER;
    /* A sweep meets threads oldest first, and searching the list for each would be quadratic. */
    if (!walk->hint && walk->neighbours_hint)
        python_read_word(walk, &walk->hint, walk->neighbours_hint + offsets->thread_previous);
    if (state->has_subinterpreters || !python_follow_hint(walk))
        walk->hint = 0;
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason python_step_interpreter(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    uint64_t interpreter = state->next_interpreter;
    if (!interpreter)
        return STOP_COMPLETE;
    state->interpreter = interpreter;
    state->next_interpreter = 0;
    state->last_thread = 0;
    state->stage = PYTHON_AT_THREAD;
    bool is_read =
        python_read_word(walk, &state->thread, interpreter + offsets->interpreter_threads) &&
        (!state->has_subinterpreters ||
         python_read_word(walk, &state->next_interpreter, interpreter + offsets->interpreter_next));
    return is_read ? STOP_NONE : STOP_LANGUAGE_UNREADABLE;
}

ALWAYS_INLINE enum stop_reason python_step_thread(struct language_walk *walk)
{
    const struct python_offsets *offsets = python_offsets(walk);
    struct python_state *state = python_state(walk);
    if (!state->thread) {
        state->stage = PYTHON_AT_INTERPRETER;
        return STOP_NONE;
    }
    if (!python_fetch(walk, PYTHON_COPY_THREAD, state->thread, offsets->thread_bytes))
        return STOP_LANGUAGE_UNREADABLE;
    /* Another thread may have freed this one, and then the rest of the list is out of reach. */
    if (python_word(walk, PYTHON_COPY_THREAD, offsets->thread_interpreter) != state->interpreter ||
        (state->last_thread &&
         python_word(walk, PYTHON_COPY_THREAD, offsets->thread_previous) != state->last_thread))
        return STOP_LANGUAGE_BAD_FRAME;

    if (python_enter_thread(walk)) {
        walk->hint = state->thread;
        return STOP_NONE;
    }
    state->last_thread = state->thread;
    state->thread = python_word(walk, PYTHON_COPY_THREAD, offsets->thread_next);
    return STOP_NONE;
}
