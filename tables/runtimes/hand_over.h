/*
 * How the native walk and the stepper of a RUNTIME_ON_STACK runtime take turns on one stack. Pure.
 *
 * The native walk stops at a frame that may be the runtime's. The stepper then walks a run of
 * frames from there, and the native walk goes on from where that ends. The run's first frame stays
 * among the native ones, as its host.
 *
 * If the native walk fails, the stepper may still know where the runs beyond it begin. Those are
 * stray runs: they have no host, and the stack keeps the native walk's stop reason.
 *
 * Include this after the hooks of both walks have been declared.
 */
#pragma once

#include "tables/runtimes/language_walk.h"
#include "tables/walk.h"

ALWAYS_INLINE void run_open(struct walk *walk, struct language_walk *language)
{
    walk->runtime.in_run = true;
    walk->runtime.run_first_entry = language->count;
    language->just_entered = true;
    language->shows_first_frame = false;
    language->first_file_offset =
        frame_kind(walk->frame) == FRAME_NATIVE ? frame_file_offset(walk->frame) : 0;
}

/* When the native walk has stopped. True if language_next() is now to be called. */
OUTLINED bool run_begin(struct walk *walk, struct language_walk *language)
{
    if (!POINTERS_OK(walk && language))
        return false;
    if (!walk->runtime.has_begun)
        language_reset(language);
    walk->runtime.has_begun = true;
    if (walk->stop == STOP_COMPLETE || walk->stop == STOP_TOO_DEEP || walk->leaf_only)
        return false;
    language->regs = walk->step.regs;
    language->regs.runtime_pc = walk->stop == STOP_RUNTIME_PENDING
                                    ? arch_strip_pc(walk->step.regs.runtime_pc, walk->address_mask)
                                    : 0;
    run_open(walk, language);
    return true;
}

/* False if the run had to give up a frame for it. */
ALWAYS_INLINE bool run_close(struct language_walk *language, uint32_t position)
{
    bool fits = language->count < MAX_LANGUAGE_ENTRIES;
    language->count -= !fits;
    language_push(language, 0, position, LANGUAGE_RUN_END);
    return fits;
}

ALWAYS_INLINE bool run_end_stray(struct walk *walk, struct language_walk *language,
                                 enum stop_reason stop)
{
    if (language->count == walk->runtime.run_first_entry || !run_close(language, STRAY_RUN) ||
        stop != STOP_COMPLETE)
        return false;
    language->regs.runtime_pc = 0;
    run_open(walk, language);
    return true;
}

/* When the stepper has given @stop. True if either walk goes on. */
OUTLINED bool run_end(struct walk *walk, struct language_walk *language, uint32_t stop)
{
    if (!POINTERS_OK(walk && language))
        return false;
    struct frame_regs *regs = &walk->step.regs;
    walk->runtime.in_run = false;
    if (walk->stop != STOP_RUNTIME_PENDING)
        return run_end_stray(walk, language, stop);

    bool has_frames = language->count != walk->runtime.run_first_entry;
    bool has_moved =
        language->regs.value[REG_SP] != regs->value[REG_SP] ||
        language->regs.runtime_pc != arch_strip_pc(regs->runtime_pc, walk->address_mask);
    if (stop == STOP_COMPLETE && !has_moved && !has_frames) {
        walk->runtime.declined_depth = walk->depth + 1;
        walk->stop = STOP_NONE;
        return true;
    }

    bool is_generated = frame_kind(walk->frame) == FRAME_JIT;
    if (has_frames && language->shows_first_frame && !is_generated && !walk->depth) {
        walk_push(walk, walk->frame);
        is_generated = true;
    }
    walk_push(walk, (has_frames && is_generated ? frame_make(FRAME_RUN, 0) : walk->frame) |
                        (regs->doubts & DOUBT_GUESSED ? FRAME_GUESSED : 0));
    if (has_frames && !run_close(language, walk->depth))
        stop = STOP_TOO_DEEP;
    if (stop == STOP_COMPLETE && !has_moved)
        stop = STOP_LANGUAGE_BAD_FRAME;
    walk->stop = stop == STOP_COMPLETE ? STOP_NONE : stop;
    if (walk->stop == STOP_NONE)
        *regs = language->regs;
    return walk->stop == STOP_NONE;
}
