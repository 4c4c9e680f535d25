/*
 * A chain of frame pointers has led from generated code to a direct call, and compiled code cannot
 * name generated code. So the function that was called either jumped there, and has no frame, or is
 * still on the stack: then the frame record was its own, and its frame would be passed over.
 *
 * In that case it, or a callee, made an indirect call, whose return address is below the record.
 */
#pragma once

#include "tables/guess.h"

enum {
    TAIL_SEARCH_WORDS = 64,
    /* No code is mapped below this. */
    TAIL_LOWEST_CODE = 4096,
};

/* What the words below the record say. These add up as bits. */
enum tail_hint {
    TAIL_INDIRECT = 1,  /* a return address after an indirect call, or what may be one */
    TAIL_IN_CALLEE = 2, /* a return address in the function that was called */
    TAIL_BOTH = 4,      /* one that is both */
};

/* For step->value. Unwritten slots are full of the return addresses of earlier calls. */
OUTLINED uint32_t tail_judge_word(struct walk *walk, uint64_t callee_pc)
{
    if (!POINTERS_OK(walk))
        return TAIL_BOTH;
    uint64_t word = arch_strip_pc(walk->step.value, walk->address_mask);
    if (word < TAIL_LOWEST_CODE || word > walk->address_mask)
        return 0;
    enum stop_reason unread = walk_read_code(walk, word - 8);
    /* The host reads only the current binary. */
    if (unread != STOP_NONE)
        return unread != STOP_NO_TABLE || code_range_has(&walk->range, word) ? TAIL_INDIRECT : 0;
    bool in_callee = word - callee_pc < GUESS_FUNCTION_BYTES;
    if (arch_ends_in_indirect_call(walk->code))
        return in_callee ? TAIL_BOTH : TAIL_INDIRECT;
    return in_callee && arch_ends_in_direct_call(walk->code) ? TAIL_IN_CALLEE : 0;
}

/*
 * After guess_check() has read the call that ends at @return_pc: can it have led to a jump? If that
 * is likely but not shown, the frame becomes a guess.
 */
OUTLINED bool tail_call_holds(struct walk *walk, uint64_t return_pc)
{
    if (!POINTERS_OK(walk))
        return false;
    struct step *step = &walk->step;
    uint64_t callee_pc = return_pc + arch_call_distance(walk->code);
    uint64_t record = step->regs.value[REG_SP] - 16, words = step->regs.words_passed;
    if (words == WORDS_UNKNOWN)
        return false;
    walk->tail_hints = words > TAIL_SEARCH_WORDS ? TAIL_INDIRECT : 0;
    for (uint64_t i = 1; i <= TAIL_SEARCH_WORDS && i <= words; i++)
        walk->tail_hints |= stack_read(&walk->source.stack, record - 8 * i, &step->value)
                                ? tail_judge_word(walk, callee_pc)
                                : TAIL_INDIRECT;
    step->regs.doubts |= walk->tail_hints & TAIL_INDIRECT ? DOUBT_GUESSED : 0;
    return walk->tail_hints < TAIL_BOTH;
}

/* The value of words_passed for a step from walk->step.regs by the frame pointer. */
ALWAYS_INLINE uint16_t tail_words_passed(const struct walk *walk)
{
    const struct step *step = &walk->step;
    uint64_t words = (step->regs.value[REG_FP] - step->regs.value[REG_SP]) / 8;
    uint64_t link = step->regs.value[ARCH_LINK_REG & (REG_COUNT - 1)];
    /* A leaf's return address need not be on the stack at all. */
    bool link_differs = ARCH_LINK_REG >= 0 && step->regs.interrupted &&
                        ((link ^ step->caller.runtime_pc) & walk->address_mask) &&
                        !code_range_has(&walk->range, link & walk->address_mask);
    return link_differs || words > WORDS_UNKNOWN ? WORDS_UNKNOWN : (uint16_t)words;
}
