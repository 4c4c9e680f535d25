/*
 * Frames that no declared rule describes, and the checks on what a step from one finds.
 *
 * A step that is less than certain leaves `doubts` in the caller's registers. The caller becomes a
 * frame only if its address then passes guess_check(). docs/internals/unwinding.md has the reasons.
 */
#pragma once

#include "tables/walk_state.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/code.h"
#else
#include "tables/aarch64/code.h"
#endif

enum {
    /* A frame pointer further above the stack pointer than this is some other value. */
    GUESS_MAX_FRAME_BYTES = 1 << 20,
    /* No stub or prologue is longer than this. */
    GUESS_MAX_STUB_BYTES = 64,
    GUESS_SUBROUTINE_BYTES = 256,
    /* A call of an address further before the pc than this is nearly always of another function. */
    GUESS_FUNCTION_BYTES = 8192,
    /* How much of a frame is searched for a smaller frame inside it. */
    GUESS_SEARCH_WORDS = 24,
};

ALWAYS_INLINE bool guess_ends_in_call(uint64_t before)
{
    return arch_ends_in_direct_call(before) || arch_ends_in_indirect_call(before);
}

/* Sets walk->code to the bytes that end at @runtime_pc, which is in walk->range. */
ALWAYS_INLINE enum stop_reason guess_read_before(struct walk *walk, uint64_t runtime_pc)
{
    uint64_t available = runtime_pc - walk->range.runtime_start;
    uint64_t missing = available < 8 ? 8 - available : 0;
    enum stop_reason stop = walk_read_code(walk, runtime_pc - 8 + missing);
    walk->code <<= 8 * missing & 63;
    return stop;
}

/*
 * Can @return_pc, in walk->range and with walk->step.rule, be the return address that it seems?
 * After STOP_JIT_NO_FRAME_POINTER, that depends on tail_call_holds().
 */
OUTLINED enum stop_reason guess_check(struct walk *walk, uint64_t return_pc)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    uint32_t doubts = walk->step.regs.doubts;
    bool generated = walk->range.state == CODE_GENERATED;
    bool by_generated_chain = (doubts & DOUBT_GENERATED) && (doubts & DOUBT_CHAINED);
    const struct unwind_rule *rule = &walk->step.rule;
    if (by_generated_chain && (doubts & DOUBT_SWITCHED))
        return generated && guess_read_before(walk, return_pc) == STOP_NONE &&
                       guess_ends_in_call(walk->code)
                   ? STOP_NONE
                   : STOP_BAD_FRAME;
    /* The kernel and runtimes plant return addresses that no call precedes. */
    if (generated ? !(doubts & DOUBT_GUESSED) || by_generated_chain
                  : rule->kind == RULE_SIGNAL || (rule->kind == RULE_OUTERMOST && !doubts))
        return STOP_NONE;

    enum stop_reason unread = guess_read_before(walk, return_pc);
    /* Userspace can read from the file what is not mapped in. */
    bool can_wait = unread == STOP_NO_TABLE && !(doubts & ~DOUBT_SWITCHED);
    if (unread != STOP_NONE)
        return ((doubts & DOUBT_GUESSED) || can_wait) && !generated ? unread : STOP_NONE;
    if (arch_ends_in_indirect_call(walk->code))
        return STOP_NONE;
    if (!arch_ends_in_direct_call(walk->code))
        return STOP_BAD_FRAME;
    bool compiled = !generated && rule->kind != RULE_NONE && !(rule->flags & RULE_GUESSED);
    return by_generated_chain && compiled ? STOP_JIT_NO_FRAME_POINTER : STOP_NONE;
}

/* What a failure to go on means, after a step with @doubts. */
ALWAYS_INLINE enum stop_reason guess_blame(enum stop_reason stop, uint32_t doubts)
{
    if (!(doubts & ~DOUBT_SWITCHED) ||
        (stop != STOP_NOT_CODE && stop != STOP_BAD_FRAME && stop != STOP_NO_CFI))
        return stop;
    return doubts & DOUBT_GENERATED ? STOP_JIT_NO_FRAME_POINTER : STOP_NO_CFI;
}

/*
 * For a leaf: sets step->value to where it would return to if it had no frame, and walk->code to
 * the call there, or to 0 if that cannot be read. False if it is no return address.
 */
ALWAYS_INLINE bool guess_has_bare_return(struct walk *walk)
{
    struct step *step = &walk->step;
    place where = ARCH_LINK_REG < 0 ? place_make(PLACE_AT_SP, 0) : PLACE_SAME;
    if (step_read_place(step, &walk->source.stack, where, ARCH_LINK_REG) != STOP_NONE)
        return false;
    step->value = arch_strip_pc(step->value, walk->address_mask);
    if (walk_read_code(walk, step->value - 8) == STOP_NONE)
        return guess_ends_in_call(walk->code);
    walk->code = 0;
    return code_range_has(&walk->range, step->value);
}

/* Does a prologue start within the next few instructions? */
OUTLINED bool guess_nears_prologue(struct walk *walk, uint64_t runtime_pc)
{
    if (!POINTERS_OK(walk))
        return false;
    for (uint64_t ahead = 0; ahead < 16; ahead += 4) {
        if (walk_read_code(walk, runtime_pc + ahead) != STOP_NONE)
            return false;
        for (uint64_t byte = 0; byte < 4; byte += ARCH_INSTRUCTION_ALIGNMENT)
            if (arch_starts_frame(walk->code >> 8 * byte))
                return true;
    }
    return false;
}

/* How far before the pc the direct call that ends at @return_pc leads. walk->code is that call. */
ALWAYS_INLINE uint64_t guess_past_callee(const struct walk *walk, uint64_t return_pc)
{
    uint64_t runtime_pc = arch_strip_pc(walk->step.regs.runtime_pc, walk->address_mask);
    return runtime_pc - (return_pc + arch_call_distance(walk->code));
}

/* What speaks for a frame that following the frame pointer would pass over. Hints add up. */
enum hidden_frame {
    HIDDEN_NONE,
    HIDDEN_POSSIBLE,
    HIDDEN_LIKELY,
};

/*
 * Could step->value be the current function's return address? A frame's unwritten slots are full of
 * those of earlier calls, and in compiled code most of these plainly led elsewhere.
 */
OUTLINED enum hidden_frame guess_own_return(struct walk *walk)
{
    if (!POINTERS_OK(walk) || !code_range_has(&walk->range, walk->step.value))
        return HIDDEN_NONE;
    uint64_t return_pc = walk->step.value;
    if (guess_read_before(walk, return_pc) != STOP_NONE || arch_ends_in_indirect_call(walk->code))
        return HIDDEN_POSSIBLE;
    /* An exception handler's record also has a frame pointer and an address, but after no call. */
    if (walk->range.state == CODE_GENERATED)
        return arch_ends_in_direct_call(walk->code) ? HIDDEN_POSSIBLE : HIDDEN_NONE;
    return arch_ends_in_direct_call(walk->code) &&
                   guess_past_callee(walk, return_pc) < GUESS_FUNCTION_BYTES
               ? HIDDEN_LIKELY
               : HIDDEN_NONE;
}

/* Code that leaves the frame pointer alone may still save it, next to its return address. */
OUTLINED enum hidden_frame guess_hidden_frame(struct walk *walk)
{
    if (!POINTERS_OK(walk))
        return HIDDEN_NONE;
    struct step *step = &walk->step;
    uint64_t sp = step->regs.value[REG_SP], fp = step->regs.value[REG_FP];
    uint32_t hints = HIDDEN_NONE;
    for (uint64_t i = 0; i < GUESS_SEARCH_WORDS && sp + 8 * i + 8 < fp; i++) {
        if (!stack_read(&walk->source.stack, sp + 8 * i, &step->value))
            break;
        if (step->value == fp && stack_read(&walk->source.stack, sp + 8 * i + 8, &step->value))
            hints += guess_own_return(walk);
        if (hints >= HIDDEN_LIKELY)
            return HIDDEN_LIKELY;
    }
    return hints;
}

/* The CFA is @depth above the stack pointer, and the frame pointer is the caller's. */
ALWAYS_INLINE void guess_frameless_rule(struct unwind_rule *rule, int depth)
{
    *rule = (struct unwind_rule){.kind = RULE_OFFSET, .cfa_reg = REG_SP, .cfa_offset = depth};
    if (ARCH_LINK_REG < 0)
        rule->places[SLOT_RA] = place_make(PLACE_AT_CFA, -1);
}

ALWAYS_INLINE void guess_chained_rule(struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.kind = RULE_OFFSET, .cfa_reg = REG_FP, .cfa_offset = 16};
    rule->places[SLOT_RA] = place_make(PLACE_AT_CFA, -1);
    rule->places[SLOT_FP] = place_make(PLACE_AT_CFA, -2);
}

/*
 * Sets walk->step.rule for code that has none, with RULE_GUESSED unless its instructions show the
 * rule, or it follows the frame pointer and nothing speaks against that. False if none can hold. A
 * rule that follows the frame pointer must then pass guess_chain_holds().
 */
OUTLINED bool guess_rule(struct walk *walk)
{
    if (!POINTERS_OK(walk))
        return false;
    struct step *step = &walk->step;
    uint64_t runtime_pc = arch_strip_pc(step->regs.runtime_pc, walk->address_mask);
    int depth = -1;
    if (walk_read_code(walk, runtime_pc) == STOP_NONE) {
        /* A trampoline. Unlike a chain this passes over no frame, so any call may have led here. */
        if (walk->range.state == CODE_GENERATED && !(step->regs.doubts & DOUBT_CHAINED) &&
            arch_pops_record(walk->code)) {
            guess_chained_rule(&step->rule);
            step->rule.cfa_reg = REG_SP;
            return true;
        }
        depth = arch_frameless_depth(walk->code);
    }
    /* After a call that never returns, the next function may start. */
    if (depth >= 0 && (step->regs.interrupted || (ARCH_LINK_REG < 0 && depth > 8))) {
        guess_frameless_rule(&step->rule, depth);
        step->rule.flags = ARCH_LINK_REG >= 0 && depth ? RULE_GUESSED : 0;
        return true;
    }

    bool unsure = false;
    if (step->regs.interrupted && guess_has_bare_return(walk)) {
        if ((arch_ends_in_direct_call(walk->code) &&
             guess_past_callee(walk, step->value) < GUESS_MAX_STUB_BYTES && ARCH_LINK_REG < 0) ||
            guess_nears_prologue(walk, runtime_pc)) {
            guess_frameless_rule(&step->rule, ARCH_LINK_REG < 0 ? 8 : 0);
            step->rule.flags = RULE_GUESSED;
            return true;
        }
        /* A link register holds a return address all through a function that has a frame. */
        unsure = ARCH_LINK_REG < 0;
    }

    uint64_t fp = step->regs.value[REG_FP];
    guess_chained_rule(&step->rule);
    step->rule.flags = unsure ? RULE_GUESSED : 0;
    if (fp - step->regs.value[REG_SP] <= GUESS_MAX_FRAME_BYTES)
        return fp % 8 == 0;
    /* Generated code that runs on a stack of its own goes back to the thread's to call C. */
    step->rule.flags = RULE_GUESSED | RULE_SWITCHES;
    return fp % 8 == 0 && walk->range.state == CODE_GENERATED && !step->regs.interrupted &&
           !step->regs.doubts;
}

ALWAYS_INLINE bool guess_chain_holds(struct walk *walk)
{
    enum hidden_frame hidden = guess_hidden_frame(walk);
    walk->step.rule.flags |= hidden ? RULE_GUESSED : 0;
    return hidden != HIDDEN_LIKELY;
}

/*
 * After a chain from generated code. CFI that reads its frame pointer through the frame pointer
 * expects a record that the function made. If its callee shared that, the chain has popped it.
 */
ALWAYS_INLINE void guess_shared_record(struct step *step)
{
    struct unwind_rule *rule = &step->rule;
    if (rule->kind == RULE_DEREF && rule->cfa_reg == REG_FP && rule->cfa_offset == 0 &&
        !rule->index_scale && step->regs.value[REG_FP] != step->regs.value[REG_SP]) {
        rule->kind = RULE_OFFSET;
        rule->cfa_offset = rule->cfa_addend;
        rule->flags |= RULE_GUESSED;
    }
}

/*
 * Where a frame record need not be at the top of its frame, following one does not give the
 * caller's stack pointer. The caller's own record does.
 */
ALWAYS_INLINE void guess_rebase_rule(struct unwind_rule *rule)
{
    if (rule->kind == RULE_OFFSET && rule->cfa_reg == REG_SP &&
        place_kind(rule->places[SLOT_FP]) == PLACE_AT_CFA) {
        rule->cfa_reg = REG_FP;
        rule->cfa_offset = (int32_t)(-8 * place_operand(rule->places[SLOT_FP]));
    }
}
