/*
 * One step of a walk: from a frame's registers to its caller's, by a rule.
 *
 * Pure: the only outside access is stack_read(), which BPF, the host's unwinder and the tests each
 * supply, with their own `struct stack_reader`, before they include this file:
 *
 *     ALWAYS_INLINE bool stack_read(struct stack_reader *, uint64_t address, uint64_t *word);
 */
#pragma once

#include "tables/regs.h"
#include "tables/stop.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/frames.h"
#else
#include "tables/aarch64/frames.h"
#endif

/* A step's input and output, in one place because a BPF function takes only five arguments. */
struct step {
    struct frame_regs regs;
    struct frame_regs caller; /* meaningful only after STOP_NONE */
    struct unwind_rule rule;
    uint64_t cfa;
    uint64_t value; /* the last register or place that was read */
};

OUTLINED enum stop_reason step_read_reg(struct step *step, uint64_t reg)
{
    if (!POINTERS_OK(step) || reg >= REG_COUNT || !(step->regs.known & REG_BIT(reg)))
        return STOP_REGISTER_LOST;
    step->value = step->regs.value[reg];
    /* Assembly may know that its callee leaves a scratch register alone. */
    if (!step->regs.interrupted && (ARCH_SCRATCH_REGS & REG_BIT(reg)))
        step->caller.doubts |= DOUBT_GUESSED;
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason step_read_stack(struct step *step, struct stack_reader *stack,
                                               uint64_t address)
{
    return stack_read(stack, address, &step->value) ? STOP_NONE : STOP_STACK_UNREADABLE;
}

/* In a realigned frame, GCC's CFI goes on using the frame pointer after the epilogue popped it. */
ALWAYS_INLINE bool step_left_frame_pointer(const struct step *step)
{
    uint64_t sp = step->regs.value[REG_SP];
    return step->regs.interrupted && step->rule.cfa_reg != REG_FP &&
           step->regs.value[REG_FP] - sp >= step->cfa - sp;
}

/* Reads the caller's value of @reg from @where. */
OUTLINED enum stop_reason step_read_place(struct step *step, struct stack_reader *stack, int where,
                                          int reg)
{
    if (!POINTERS_OK(step && stack))
        return STOP_REGISTER_LOST;
    int64_t operand = place_operand((place)where);
    switch (place_kind((place)where)) {
    case PLACE_SAME:
        return step_read_reg(step, (uint64_t)reg);
    case PLACE_IN_REG:
        return step_read_reg(step, (uint64_t)operand);
    case PLACE_IS_CFA:
        step->value = step->cfa + 8 * operand;
        return STOP_NONE;
    case PLACE_AT_CFA:
        if (stack_read(stack, step->cfa + 8 * operand, &step->value))
            return STOP_NONE;
        /* CFI seldom says that an epilogue has popped a register, and perf copies from sp up. */
        if (step->regs.interrupted && operand < 0 &&
            step->regs.value[REG_SP] - (step->cfa + 8 * operand) - 1 < (uint64_t)(-8 * operand))
            return step_read_reg(step, (uint64_t)reg);
        return STOP_STACK_UNREADABLE;
    case PLACE_AT_SP:
        return step_read_stack(step, stack, step->regs.value[REG_SP] + 8 * operand);
    case PLACE_AT_FP:
        if (!(step->regs.known & REG_BIT(REG_FP)))
            return STOP_REGISTER_LOST;
        if (step_left_frame_pointer(step))
            return step_read_reg(step, (uint64_t)reg);
        return step_read_stack(step, stack, step->regs.value[REG_FP] + 8 * operand);
    default:
        return STOP_REGISTER_LOST;
    }
}

ALWAYS_INLINE enum stop_reason step_find_cfa(struct step *step, struct stack_reader *stack)
{
    const struct unwind_rule *rule = &step->rule;
    if (step_read_reg(step, rule->cfa_reg) != STOP_NONE)
        return STOP_REGISTER_LOST;
    step->cfa = step->value + rule->cfa_offset;

    if (rule->kind == RULE_PLT && (int32_t)(step->regs.runtime_pc & 15) >= rule->cfa_addend)
        step->cfa += 8;
    if (rule->kind != RULE_DEREF && rule->kind != RULE_LINKED)
        return STOP_NONE;

    if (rule->index_scale) {
        if (step_read_reg(step, rule->index_reg) != STOP_NONE)
            return STOP_REGISTER_LOST;
        step->cfa += step->value * rule->index_scale;
    }
    enum stop_reason stop = step_read_stack(step, stack, step->cfa);
    if (stop == STOP_NONE && rule->kind == RULE_LINKED)
        stop = step_read_stack(step, stack, step->value + 8LL * rule->link_words);
    step->cfa = step->value + rule->cfa_addend;
    return stop;
}

/* A register that cannot be restored is only unknown: most walks never need it. */
ALWAYS_INLINE void step_restore(struct step *step, struct stack_reader *stack, int where,
                                uint64_t reg)
{
    if (reg < REG_COUNT && step_read_place(step, stack, where, (int)reg) == STOP_NONE) {
        step->caller.value[reg] = step->value;
        step->caller.known |= REG_BIT(reg);
    }
}

ALWAYS_INLINE enum stop_reason step_signal_frame(struct step *step, struct stack_reader *stack)
{
    int first_word = SIGNAL_REGS_OFFSET / 8;
    for (unsigned reg = 0; reg < REG_COUNT; reg++)
        step_restore(step, stack, place_make(PLACE_AT_SP, first_word + (int)arch_signal_word(reg)),
                     reg);
    if (step->caller.known != ALL_REGS ||
        step_read_place(step, stack, place_make(PLACE_AT_SP, first_word + SIGNAL_PC_WORD), 0) !=
            STOP_NONE)
        return STOP_STACK_UNREADABLE;
    step->caller.runtime_pc = step->value;
    step->caller.interrupted = true;
    return STOP_NONE;
}

/* Just below the stack pointer are dead frames, whose return addresses would pass any check. */
#define SMALLEST_STACK_BYTES (16 << 10)

/* Is step->cfa, which is not above the stack pointer, on another stack? */
ALWAYS_INLINE bool step_leaves_stack(const struct step *step)
{
    uint64_t drop = step->regs.value[REG_SP] - step->cfa;
    if (step->rule.flags & RULE_SWITCHES)
        return drop != 0;
    return drop >= SMALLEST_STACK_BYTES && !(step->rule.flags & RULE_GUESSED);
}

ALWAYS_INLINE enum stop_reason step_find_sp(struct step *step, struct stack_reader *stack)
{
    place where = step->rule.places[SLOT_SP];
    if (place_kind(where) != PLACE_SAME)
        return step_read_place(step, stack, where, REG_SP);

    /* Stacks grow down. Only a frame that was interrupted can have no size. */
    step->value = step->cfa;
    if (ARCH_LINK_REG >= 0 && rule_saves_above_cfa(&step->rule, REG_SP))
        step->value += 8 * (place_operand(step->rule.places[SLOT_RA]) + 1);
    uint64_t least = step->regs.value[REG_SP] + !step->regs.interrupted;
    if (step->cfa >= least)
        return STOP_NONE;
    step->caller.doubts |= DOUBT_SWITCHED;
    return step_leaves_stack(step) ? STOP_NONE : STOP_BAD_FRAME;
}

/* Readies step->caller, and heeds the rule's flags. */
ALWAYS_INLINE enum stop_reason step_begin(struct step *step, bool all_regs)
{
    const struct unwind_rule *rule = &step->rule;
    if (all_regs)
        step->caller = step->regs;
    step->caller.known = 0;
    step->caller.interrupted = false;
    step->caller.doubts = rule->flags & RULE_GUESSED ? DOUBT_GUESSED : 0;
    /* Were it a true signal frame, the caller's address would not follow a call. */
    step->caller.doubts |= rule->flags & RULE_SWITCHES ? DOUBT_SWITCHED : 0;
    /* A system call's result is in register 0 on both architectures. */
    if ((rule->flags & RULE_CLONES) && step_read_reg(step, 0) == STOP_NONE && step->value == 0)
        return STOP_COMPLETE;
    return rule->flags & RULE_OVERWRITTEN ? STOP_BAD_FRAME : STOP_NONE;
}

/*
 * Applies step->rule, unless it is one of Go's, to step->regs, and fills step->caller. Without
 * @all_regs, the callee-saved registers other than the frame pointer become unknown.
 */
OUTLINED enum stop_reason step_frame(struct step *step, struct stack_reader *stack, bool all_regs)
{
    if (!POINTERS_OK(step && stack))
        return STOP_BAD_FRAME;
    const struct unwind_rule *rule = &step->rule;
    enum stop_reason stop = step_begin(step, all_regs);
    if (stop != STOP_NONE)
        return stop;

    switch (rule->kind) {
    case RULE_NONE:
        return STOP_NO_CFI;
    case RULE_OUTERMOST:
        return STOP_COMPLETE;
    case RULE_SIGNAL:
        return step_signal_frame(step, stack);
    case RULE_OFFSET:
    case RULE_DEREF:
    case RULE_LINKED:
    case RULE_PLT:
        break;
    default:
        return STOP_UNSUPPORTED_RULE;
    }

    stop = step_find_cfa(step, stack);
    if (stop == STOP_NONE)
        stop = step_find_sp(step, stack);
    if (stop != STOP_NONE)
        return stop;
    step->caller.value[REG_SP] = step->value;
    step->caller.known = REG_BIT(REG_SP) | (all_regs ? step->regs.known & ARCH_SCRATCH_REGS : 0);

    step_restore(step, stack, rule->places[SLOT_FP], REG_FP);
    if (all_regs)
        for (unsigned slot = SLOT_OTHERS; slot < ARCH_SLOT_COUNT; slot++)
            step_restore(step, stack, rule->places[slot], arch_slot_reg(slot));

    stop = step_read_place(step, stack, rule->places[SLOT_RA], ARCH_LINK_REG);
    step->caller.runtime_pc = step->value;
    return stop;
}
