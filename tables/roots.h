/*
 * Where a fiber's stack ends, when no CFI says so. Whoever makes such a stack writes a first
 * return address by hand, and each test here shows that no call left it.
 */
#pragma once

#include "tables/guess.h"

enum {
    /* An address this near below the process's first stack pointer is on the main thread's stack.
     */
    ROOT_MAIN_STACK_BYTES = 8 << 20,
    ROOT_EMPTY_WORDS = 32,
    ROOT_PAGE_BYTES = 4096,
};

/*
 * Is walk->step.regs the return address that makecontext() and its like put under a fiber's first
 * frame? That is the first byte of a function, which padding precedes and no call.
 */
OUTLINED bool root_is_function_start(struct walk *walk, uint64_t return_pc)
{
    if (!POINTERS_OK(walk) || walk->step.regs.interrupted || walk->step.regs.doubts ||
        !walk_find_rule(walk, (uint32_t)(return_pc - walk->range.runtime_base)))
        return false;
    const struct unwind_rule *rule = &walk->step.rule;
    bool starts = rule->kind == RULE_OFFSET && !rule->flags && rule->cfa_reg == REG_SP &&
                  rule->cfa_offset == (ARCH_LINK_REG < 0 ? 8 : 0);
    walk->step.rule.kind = RULE_NONE;
    return starts &&
           (guess_read_before(walk, return_pc) != STOP_NONE || !guess_ends_in_call(walk->code));
}

/*
 * The return address was zero. Wrong CFI also finds zeros, so is this the top of a stack as well?
 * There the page ends, or nothing has been written.
 */
OUTLINED bool root_is_stack_top(struct walk *walk)
{
    if (!POINTERS_OK(walk))
        return false;
    struct step *step = &walk->step;
    uint64_t sp = step->regs.value[REG_SP];
    /* CFI is most often wrong in the leaf. */
    if (walk->depth < 2 || step->regs.interrupted || step->regs.doubts || sp % 16 ||
        walk->entry_sp - sp < ROOT_MAIN_STACK_BYTES)
        return false;
    for (uint64_t i = 0; i < ROOT_EMPTY_WORDS && (sp + 8 * i) % ROOT_PAGE_BYTES; i++)
        if (!stack_read(&walk->source.stack, sp + 8 * i, &step->value) || step->value)
            return false;
    return true;
}

/*
 * In generated code: does the chain of frame pointers end here, as the ABI says, with a zero? Code
 * that keeps none may leave a zero there too, but it is returned to after a call.
 */
ALWAYS_INLINE bool root_ends_chain(struct walk *walk)
{
    const struct frame_regs *regs = &walk->step.regs;
    return regs->doubts == (DOUBT_GENERATED | DOUBT_CHAINED) && regs->value[REG_FP] == 0 &&
           (regs->known & REG_BIT(REG_FP)) && walk->range.state == CODE_GENERATED &&
           guess_read_before(walk, arch_strip_pc(regs->runtime_pc, walk->address_mask)) ==
               STOP_NONE &&
           !guess_ends_in_call(walk->code);
}
