/*
 * The steps that cross from one of Go's stacks to another.
 *
 * A goroutine's stack can move while the thread is on its system stack, so these steps trust no
 * saved pointer into it: they ask the runtime's own records, as the runtime does on its way back.
 */
#pragma once

#include "tables/go/goroutine.h"
#include "tables/step.h"

/*
 * Sets step->cfa to the goroutine that this thread runs. The thread's g register may be that or its
 * system g. STOP_BAD_FRAME if there is none.
 */
ALWAYS_INLINE enum stop_reason go_find_goroutine(struct step *step, struct stack_reader *stack)
{
    if (step_read_reg(step, step->rule.cfa_reg) != STOP_NONE)
        return STOP_REGISTER_LOST;
    if (!stack_read(stack, step->value + GO_G_M, &step->value) ||
        !stack_read(stack, step->value + step->rule.cfa_offset, &step->cfa))
        return STOP_STACK_UNREADABLE;
    uint64_t m = step->value;
    if (step->cfa == 0)
        return STOP_BAD_FRAME;
    if (!stack_read(stack, step->cfa + GO_G_M, &step->value))
        return STOP_STACK_UNREADABLE;
    return step->value == m ? STOP_NONE : STOP_BAD_FRAME;
}

/* The caller stopped in its prologue, and resumes there with its return address where it was. */
ALWAYS_INLINE enum stop_reason go_step_growing(struct step *step, struct stack_reader *stack,
                                               bool all_regs)
{
    enum stop_reason stop = go_find_goroutine(step, stack);
    /* The goroutine was preempted here, and the thread has gone on to the scheduler. */
    if (stop == STOP_BAD_FRAME || (stop == STOP_REGISTER_LOST && all_regs))
        return STOP_COMPLETE;
    if (stop != STOP_NONE)
        return stop;

    if (!stack_read(stack, step->cfa + GO_G_SCHED_SP, &step->caller.value[REG_SP]) ||
        !stack_read(stack, step->cfa + GO_G_SCHED_PC, &step->caller.runtime_pc))
        return STOP_STACK_UNREADABLE;
    step->caller.known = REG_BIT(REG_SP);
    step->caller.interrupted = true;
    if (step->rule.cfa_addend)
        step_restore(step, stack, place_make(PLACE_AT_CFA, step->rule.cfa_addend >> 3),
                     ARCH_LINK_REG);
    return STOP_NONE;
}

/* Sets step->cfa, for any kind but RULE_GO_GROWING. */
ALWAYS_INLINE enum stop_reason go_find_cfa(struct step *step, struct stack_reader *stack)
{
    const struct unwind_rule *rule = &step->rule;
    if (rule->kind == RULE_GO_SYSTEM) {
        enum stop_reason stop = go_find_goroutine(step, stack);
        if (stop == STOP_NONE)
            stop = step_read_stack(step, stack, step->cfa + GO_G_SCHED_SP);
        step->cfa = step->value + rule->cfa_addend;
        return stop;
    }

    step->cfa = step->regs.value[REG_SP] + rule->cfa_offset;
    if (rule->kind == RULE_GO_INJECTED)
        return STOP_NONE;
    if (!stack_read(stack, step->cfa, &step->cfa) ||
        step_read_place(step, stack, rule->places[SLOT_SP], REG_SP) != STOP_NONE ||
        !stack_read(stack, step->cfa + GO_G_STACK_HIGH, &step->cfa))
        return STOP_STACK_UNREADABLE;
    step->cfa += rule->cfa_addend - step->value;
    return STOP_NONE;
}

/* As step_frame(), for Go's rules. */
OUTLINED enum stop_reason go_step_frame(struct step *step, struct stack_reader *stack,
                                        bool all_regs)
{
    if (!POINTERS_OK(step && stack))
        return STOP_BAD_FRAME;
    const struct unwind_rule *rule = &step->rule;
    enum stop_reason stop = step_begin(step, all_regs);
    if (stop != STOP_NONE)
        return stop;
    if (rule->kind == RULE_GO_GROWING)
        return go_step_growing(step, stack, all_regs);
    stop = go_find_cfa(step, stack);
    if (stop != STOP_NONE)
        return stop;

    step->caller.value[REG_SP] = step->cfa;
    step->caller.known = REG_BIT(REG_SP);
    if (rule->kind == RULE_GO_INJECTED) {
        step->caller.interrupted = true;
        step->caller.value[REG_SP] += rule->cfa_addend;
        if (rule->cfa_addend)
            step_restore(step, stack, place_make(PLACE_AT_CFA, 0), ARCH_LINK_REG);
    }
    /* No Go frame above these needs any other register. */
    step_restore(step, stack, rule->places[SLOT_FP], REG_FP);
    stop = step_read_place(step, stack, rule->places[SLOT_RA], ARCH_LINK_REG);
    step->caller.runtime_pc = step->value;
    return stop;
}
