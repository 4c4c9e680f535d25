/* A walk of the current task's user stack: its native frames and its language's. */
#pragma once

#include "bpf/language.h"

/* When the native walk has stopped. True if the runtime's stepper takes over. */
ALWAYS_INLINE bool walk_hands_over(struct walk *walk)
{
    struct language_walk *language =
        walk->runtime.binary_id ? language_walk_of(walk->source.workspace) : NULL;
    if (!language)
        return false;
    return walk->runtime.is_on_stack ? run_begin(walk, language) : language_begin(walk, language);
}

/* Takes the result of language_next(). False once the walk that it was part of has ended. */
ALWAYS_INLINE bool walk_accepts(struct walk *walk, struct language_walk *language,
                                enum stop_reason stop)
{
    language->just_entered = false;
    if (stop == STOP_NONE)
        return true;
    if (walk->runtime.is_on_stack)
        return run_end(walk, language, stop);
    language->source.stop = stop;
    return false;
}

/*
 * One loop serves a native walk with its runs, and the walk of an interpreter's own stack, which is
 * one long run. 6.12 verifies a callback until its state converges, so all state is in the maps.
 */
static long walk_loop(uint32_t index __attribute__((unused)), struct walk **context)
{
    struct walk *walk = *context;
    if (!walk->runtime.in_run)
        return !walk_next(walk) && !walk_hands_over(walk);
    struct language_walk *language = language_walk_of(walk->source.workspace);
    return !language || !walk_accepts(walk, language, language_next(language));
}

ALWAYS_INLINE void walk_run(struct walk *walk)
{
    struct walk *context = walk;
    bpf_loop(WALK_MAX_STEPS + LANGUAGE_MAX_STEPS, walk_loop, &context, 0);
}

ALWAYS_INLINE void walk_finish(struct walk *walk)
{
    /* Out of steps. */
    if (walk->stop == STOP_NONE || walk->stop == STOP_RUNTIME_PENDING)
        walk->stop = STOP_TOO_DEEP;
    walk->source.record.header.stop = (uint8_t)walk->stop;
    walk->source.record.header.section_words[SECTION_USER_FRAMES] = (uint16_t)walk->depth;
    if (walk->runtime.has_begun)
        language_finish(walk);
}

/* After walk_prepare() for the current task. */
ALWAYS_INLINE void walk_user_stack(struct walk *walk, struct task_struct *task)
{
    runtime_recall(walk);
    language_prepare(walk, task);
    walk_run(walk);
    if (runtime_discover(walk)) {
        language_prepare(walk, task);
        walk_run(walk);
    }
    walk_finish(walk);
}
