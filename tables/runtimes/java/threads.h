/*
 * The Java frames beyond native code that could not be unwound. When a thread leaves Java code, the
 * JVM notes its last frame in an anchor. When it calls Java code again, it moves that anchor to the
 * call's wrapper. walk->hint is the JavaThread, which is known by its stack.
 */
#pragma once

#include "tables/runtimes/java/callers.h"

#define JAVA_MAX_THREADS 4096

struct java_anchor {
    uint64_t sp, runtime_pc, fp;
};

ALWAYS_INLINE enum stop_reason java_follow_anchor(struct language_walk *walk, uint64_t anchor)
{
    uint64_t sp = java_read(walk, anchor + offsetof(struct java_anchor, sp), 8);
    if (sp <= walk->regs.value[REG_SP])
        return STOP_COMPLETE;
    uint64_t runtime_pc = java_read(walk, anchor + offsetof(struct java_anchor, runtime_pc), 8);
    java_move(walk, runtime_pc ?: java_stack(walk, sp - 8), sp,
              java_read(walk, anchor + offsetof(struct java_anchor, fp), 8), JAVA_GIVEN);
    return STOP_NONE;
}

ALWAYS_INLINE bool java_is_own_thread(struct language_walk *walk, uint64_t thread)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t depth =
        java_read(walk, thread + layout->thread_stack_base, 8) - walk->regs.value[REG_SP];
    return (int64_t)depth > 0 && depth <= java_read(walk, thread + layout->thread_stack_size, 8);
}

OUTLINED enum stop_reason java_find_anchor(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    uint64_t wrapper = state->wrapper;
    state->wrapper = 0;
    if (state->has_had_run)
        return wrapper ? java_follow_anchor(walk, wrapper + layout->wrapper_anchor) : STOP_COMPLETE;
    state->has_had_run = true;
    if (walk->hint && java_is_own_thread(walk, walk->hint))
        return java_follow_anchor(walk, walk->hint + layout->thread_anchor);

    walk->hint = 0;
    state->threads.next = walk->load_bias + layout->threads;
    state->threads.left = JAVA_MAX_THREADS;
    if (!layout->thread_next) {
        uint64_t list = java_read(walk, state->threads.next, 8);
        state->threads.next = java_read(walk, list + layout->list_threads, 8);
        state->threads.left =
            (uint32_t)at_most(java_read(walk, list + layout->list_length, 4), JAVA_MAX_THREADS);
    }
    return java_go(walk, JAVA_FIND_THREAD);
}

OUTLINED enum stop_reason java_find_thread(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    uint64_t thread = state->threads.left-- ? java_read(walk, state->threads.next, 8) : 0;
    if (!thread)
        return STOP_COMPLETE;
    state->threads.next =
        layout->thread_next ? thread + layout->thread_next : state->threads.next + 8;
    if (!java_is_own_thread(walk, thread))
        return STOP_NONE;
    walk->hint = thread;
    return java_follow_anchor(walk, thread + layout->thread_anchor);
}
