/*
 * Steppers: the ways to get from a frame to its caller. The driver in walk.h calls one for each
 * frame, and none calls another, because Linux 6.1 allows only eight nested calls.
 *
 * A stepper moves walk->step.regs to the caller's and gives STOP_NONE, or leaves them as they are
 * and says why the walk ends.
 */
#pragma once

#include "tables/frame_size.h"
#include "tables/go/step.h"
#include "tables/roots.h"
#include "tables/tail_call.h"

ALWAYS_INLINE enum stop_reason take_step(struct step *step, enum stop_reason stop)
{
    if (stop == STOP_NONE)
        step->regs = step->caller;
    return stop;
}

/* Teaches the quick cache walk->step.rule, and follows that if it is of the common kind. */
ALWAYS_INLINE bool step_quickly(struct walk *walk)
{
    struct step *step = &walk->step;
    quick_rule quick = walk->all_regs ? 0 : quick_from_rule(&step->rule);
    if (quick)
        quick_cache_put(walk_quick_cache(walk), quick_key(walk->frame, &step->regs), quick);
    if (ARCH_LINK_REG < 0 || !(step->regs.doubts & DOUBT_CHAINED))
        return quick > QUICK_OUTERMOST && quick_step(quick, &step->regs, &walk->source.stack);
    guess_rebase_rule(&step->rule);
    return false;
}

/* Has the walk been at step.caller before? The landmark moves ever more rarely, as Brent's does. */
OUTLINED bool step_closes_loop(struct walk *walk)
{
    if (!POINTERS_OK(walk))
        return true;
    struct descents *descents = &walk->descents;
    uint64_t sp = walk->step.caller.value[REG_SP];
    if (sp >= walk->step.regs.value[REG_SP])
        return false;
    /* A sweep may take one step twice. */
    if (descents->count && sp == descents->landmark_sp)
        return walk->depth != descents->landmark_depth;
    if ((descents->count & (descents->count + 1)) == 0) {
        descents->landmark_sp = sp;
        descents->landmark_depth = walk->depth;
    }
    descents->count++;
    return false;
}

ALWAYS_INLINE enum stop_reason step_by_table(struct walk *walk)
{
    if (step_quickly(walk))
        return STOP_NONE;
    if (walk->step.regs.doubts & DOUBT_CHAINED)
        guess_shared_record(&walk->step);
    enum stop_reason stop = step_frame(&walk->step, &walk->source.stack, walk->all_regs);
    return stop == STOP_NONE && step_closes_loop(walk) ? STOP_BAD_FRAME
                                                       : take_step(&walk->step, stop);
}

OUTLINED bool runtime_may_call_generated(const struct walk *walk, uint64_t return_pc)
{
    if (!POINTERS_OK(walk) || return_pc - walk->runtime.runtime_start >= walk->runtime.size)
        return false;
    const struct file_range *callers = walk->runtime.generated_callers;
    for (int i = 0; i < RUNTIME_RANGES; i++)
        if (file_range_has(callers[i], (uint32_t)(return_pc - walk->runtime.runtime_base)))
            return true;
    return !callers[0].size;
}

/* From generated code, by the rules of the process's runtime. The next frame's check follows. */
OUTLINED bool step_by_runtime_rules(struct walk *walk)
{
    if (!POINTERS_OK(walk))
        return false;
    struct step *step = &walk->step;
    struct walk_runtime *runtime = &walk->runtime;
    runtime->met_generated_code = true;
    for (int i = 0; i < RUNTIME_RULES && runtime->generated_rules[i] > QUICK_OUTERMOST; i++) {
        step->caller = step->regs;
        if (!quick_step(runtime->generated_rules[i], &step->caller, &walk->source.stack))
            continue;
        uint64_t return_pc = arch_strip_pc(step->caller.runtime_pc, walk->address_mask);
        if (runtime_may_call_generated(walk, return_pc) &&
            (walk_read_code(walk, return_pc - 8) != STOP_NONE || guess_ends_in_call(walk->code))) {
            step->caller.doubts = DOUBT_GENERATED;
            return true;
        }
    }
    return false;
}

/* From generated code, whose compilers mostly keep frame pointers, or from code without CFI. */
ALWAYS_INLINE enum stop_reason step_by_guess(struct walk *walk)
{
    struct step *step = &walk->step;
    if (walk->runtime.binary_id && walk->range.state == CODE_GENERATED &&
        step_by_runtime_rules(walk))
        return take_step(step, STOP_NONE);
    if (root_ends_chain(walk))
        return STOP_COMPLETE;
    if (walk->range.state == CODE_GENERATED) {
        sizing_note_frame(walk);
        if (sizing_led_here(walk))
            return STOP_JIT_NO_FRAME_POINTER;
    }
    bool held = guess_rule(walk) && (step->rule.cfa_reg != REG_FP || guess_chain_holds(walk)) &&
                step_frame(step, &walk->source.stack, false) == STOP_NONE &&
                !step_closes_loop(walk);
    uint32_t doubts = walk->range.state == CODE_GENERATED ? DOUBT_GENERATED : DOUBT_GUESSED;
    if (!held)
        return guess_blame(STOP_BAD_FRAME, doubts);
    step->caller.doubts |= doubts | (step->rule.cfa_reg == REG_FP ? DOUBT_CHAINED : 0);
    step->caller.words_passed = tail_words_passed(walk);
    return take_step(step, STOP_NONE);
}

/*
 * From a leaf whose CFI has failed. Assembly often has one FDE for a function and the subroutines
 * that it calls, which have no frame: their return address follows a call of the code just before.
 */
ALWAYS_INLINE enum stop_reason step_from_subroutine(struct walk *walk)
{
    struct step *step = &walk->step;
    if (step->rule.flags || !guess_has_bare_return(walk) || !arch_ends_in_direct_call(walk->code) ||
        guess_past_callee(walk, step->value) >= GUESS_SUBROUTINE_BYTES)
        return walk->leaf_stop;
    guess_frameless_rule(&step->rule, ARCH_LINK_REG < 0 ? 8 : 0);
    step->rule.flags = RULE_GUESSED;
    return take_step(step, step_frame(step, &walk->source.stack, true));
}

ALWAYS_INLINE enum stop_reason step_in_go(struct walk *walk)
{
    return take_step(&walk->step, go_step_frame(&walk->step, &walk->source.stack, walk->all_regs));
}

#define STEPPERS(X)         \
    X(TABLE, step_by_table) \
    X(GUESS, step_by_guess) X(GO, step_in_go) X(SUBROUTINE, step_from_subroutine)

enum stepper {
#define X(name, function) STEPPER_##name,
    STEPPERS(X)
#undef X
};

ALWAYS_INLINE enum stop_reason stepper_run(struct walk *walk)
{
    switch (walk->stepper) {
#define X(name, function) \
    case STEPPER_##name:  \
        return function(walk);
        STEPPERS(X)
#undef X
    default:
        return STOP_BAD_FRAME;
    }
}
