/*
 * The walker: from a thread's registers to its frames and one stop reason.
 *
 * This one source runs in BPF and on the host. Before including it, define `struct stack_reader`
 * and stack_read() (see step.h), and `struct walk_source`, which has a member `stack` and whatever
 * else the hooks declared below need. After it, define the hooks.
 *
 * A walk first restores only the stack and frame pointers, by quick rules where it can. If a rule
 * then needs a register that was lost, it starts again and tracks every callee-saved one.
 */
#pragma once

#include "tables/code_range.h"
#include "tables/quick.h"

struct walk {
    struct code_range range; /* holds the current frame */
    uint64_t entry_sp;       /* the process's first stack pointer, or 0 */
    uint64_t address_mask;   /* covers the user address space */
    uint64_t code;           /* what walk_read_code() read */
    uint32_t depth;
    uint32_t first_depth;
    uint32_t stop; /* enum stop_reason */
    bool all_regs;
    bool leaf_only; /* a 32-bit process */
    struct step step;
    struct frame_regs first_regs;
    struct walk_source source;
};

/* Sets walk->range to the executable mapping that holds @runtime_pc, or says why it cannot. */
OUTLINED enum stop_reason walk_find_range(struct walk *walk, uint64_t runtime_pc);
/* Sets walk->step.rule from walk->range's table. False if the table is not at hand. */
OUTLINED bool walk_find_rule(struct walk *walk, uint32_t file_offset);
/* Sets walk->code to the 8 bytes at @runtime_pc, or gives the reason for a walk that needs them. */
OUTLINED enum stop_reason walk_read_code(struct walk *walk, uint64_t runtime_pc);
ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk);
/* MAX_USER_FRAMES words. */
ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk);

#include "tables/guess.h"

ALWAYS_INLINE void walk_rewind(struct walk *walk, bool all_regs)
{
    walk->step.regs = walk->first_regs;
    walk->depth = walk->first_depth;
    walk->range.size = 0;
    walk->stop = STOP_NONE;
    walk->all_regs = all_regs;
}

/* Starts from walk->first_regs, after @depth frames that are already known. */
ALWAYS_INLINE void walk_begin(struct walk *walk, uint32_t depth)
{
    walk->first_depth = depth;
    walk_rewind(walk, false);
}

ALWAYS_INLINE void walk_push(struct walk *walk, uint64_t frame)
{
    walk_frames(walk)[opaque(walk->depth++) % MAX_USER_FRAMES] = frame;
}

/* Steps by walk->step.rule. */
ALWAYS_INLINE enum stop_reason walk_step(struct walk *walk)
{
    struct step *step = &walk->step;
    enum stop_reason stop = step_frame(step, &walk->source.stack, walk->all_regs);
    if (stop == STOP_NONE)
        step->regs = step->caller;
    return stop;
}

/* Nothing can be above the first stack pointer, but a leaf that has no frame can be at it. */
ALWAYS_INLINE bool walk_is_at_entry(const struct walk *walk)
{
    const struct step *step = &walk->step;
    bool never_called =
        ARCH_LINK_REG >= 0 && step->regs.value[ARCH_LINK_REG & (REG_COUNT - 1)] == 0;
    return step->regs.value[REG_SP] == walk->entry_sp &&
           (!step->regs.interrupted || step->rule.kind == RULE_NONE || never_called);
}

/* Steps from generated code, whose compilers mostly keep frame pointers, or from code without CFI.
 */
OUTLINED enum stop_reason walk_step_without_rule(struct walk *walk, uint32_t doubts)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct step *step = &walk->step;
    if (!guess_rule(walk) || step_frame(step, &walk->source.stack, false) != STOP_NONE)
        return guess_blame(STOP_BAD_FRAME, doubts);
    step->caller.doubts |= doubts | (step->rule.cfa_reg == REG_FP ? DOUBT_CHAINED : 0);
    step->regs = step->caller;
    return STOP_NONE;
}

/*
 * Adds the current frame, unless its address is in doubt and fails the check. So does the leaf's
 * caller, when the cache does not know it: CFI is most often wrong in the leaf.
 */
ALWAYS_INLINE enum stop_reason walk_admit(struct walk *walk, uint64_t frame, uint64_t runtime_pc)
{
    const struct frame_regs *regs = &walk->step.regs;
    if (regs->doubts || (walk->depth == 1 && !regs->interrupted)) {
        enum stop_reason stop = guess_check(walk, runtime_pc + 1);
        if (stop != STOP_NONE)
            return guess_blame(stop, regs->doubts);
    }
    walk_push(walk, regs->doubts & DOUBT_GUESSED ? frame | FRAME_GUESSED : frame);
    return STOP_NONE;
}

/* A frame of a binary that has a table. */
ALWAYS_INLINE enum stop_reason walk_native_frame(struct walk *walk, uint64_t frame,
                                                 uint64_t runtime_pc)
{
    struct step *step = &walk->step;
    if (!walk_find_rule(walk, frame_file_offset(frame)))
        return STOP_NO_TABLE;
    if (step->rule.kind == RULE_NONE && guess_is_fiber_entry(walk, runtime_pc + 1)) {
        walk_push(walk, (frame + 1) | FRAME_GUESSED);
        return STOP_COMPLETE;
    }
    /* A handler returns to the trampoline's first byte, and the byte before has another name. */
    frame += step->rule.kind == RULE_SIGNAL && !step->regs.interrupted;
    enum stop_reason stop = walk_admit(walk, frame, runtime_pc);
    if (stop != STOP_NONE)
        return stop;
    if (walk_is_at_entry(walk))
        return STOP_COMPLETE;
    /*
     * Inference gives up on V8's interpreter, which sizes its frame in a loop. Like the code that
     * it calls, it keeps a frame pointer. In a leaf this guess gives wrong frames.
     */
    bool given_up = step->rule.kind == RULE_UNSUPPORTED && (step->rule.flags & RULE_GUESSED);
    if (step->rule.kind == RULE_NONE || (given_up && step->regs.doubts))
        return walk_step_without_rule(walk, DOUBT_GUESSED);

    quick_rule quick = walk->all_regs ? 0 : quick_from_rule(&step->rule);
    if (quick)
        quick_cache_put(walk_quick_cache(walk), quick_key(frame, &step->regs), quick);
    if (ARCH_LINK_REG >= 0 && (step->regs.doubts & DOUBT_CHAINED))
        guess_rebase_rule(&step->rule);
    else if (quick > QUICK_OUTERMOST && quick_step(quick, &step->regs, &walk->source.stack))
        return STOP_NONE;
    return given_up ? STOP_NO_CFI : walk_step(walk);
}

/* Any frame that the quick cache did not serve. */
OUTLINED enum stop_reason walk_general_frame(struct walk *walk, uint64_t runtime_pc)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct code_range *range = &walk->range;
    if (range->state == CODE_PENDING)
        return STOP_NO_TABLE;
    if (range->state == CODE_GENERATED) {
        enum stop_reason stop =
            walk->leaf_only ? STOP_COMPAT_32 : walk_admit(walk, FRAME_JIT | runtime_pc, runtime_pc);
        return stop == STOP_NONE ? walk_step_without_rule(walk, DOUBT_GENERATED) : stop;
    }

    uint64_t file_offset = runtime_pc - range->runtime_base;
    if (file_offset >> 32)
        return STOP_BAD_BINARY;
    uint64_t frame = frame_native(range->binary_id, (uint32_t)file_offset);
    if (range->state == CODE_HAS_TABLE && !walk->leaf_only)
        return walk_native_frame(walk, frame, runtime_pc);

    if (!(walk->step.regs.doubts & DOUBT_GUESSED))
        walk_push(walk, frame);
    if (range->state == CODE_HAS_TABLE)
        return STOP_COMPAT_32;
    return range->state == CODE_FILE_GONE ? STOP_FILE_GONE : STOP_BAD_BINARY;
}

ALWAYS_INLINE enum stop_reason walk_frame(struct walk *walk)
{
    struct frame_regs *regs = &walk->step.regs;
    if (walk->depth >= MAX_USER_FRAMES)
        return STOP_TOO_DEEP;

    /* A call can be a function's last instruction, so a return address is looked up inside it. */
    uint64_t runtime_pc = arch_strip_pc(regs->runtime_pc, walk->address_mask) - !regs->interrupted;
    if (!code_range_has(&walk->range, runtime_pc)) {
        enum stop_reason stop = walk_find_range(walk, runtime_pc);
        if (stop != STOP_NONE)
            return guess_blame(stop, regs->doubts);
    }

    uint64_t file_offset = runtime_pc - walk->range.runtime_base;
    if (!regs->doubts && !walk->all_regs && !(file_offset >> 32)) {
        uint64_t frame = frame_native(walk->range.binary_id, (uint32_t)file_offset);
        quick_rule quick = quick_cache_get(walk_quick_cache(walk), quick_key(frame, regs));
        if (quick == QUICK_OUTERMOST || (quick && quick_step(quick, regs, &walk->source.stack))) {
            walk_push(walk, frame);
            return quick == QUICK_OUTERMOST ? STOP_COMPLETE : STOP_NONE;
        }
    }
    return walk_general_frame(walk, runtime_pc);
}

/* At most this many calls of walk_next() end a walk. */
#define WALK_MAX_STEPS (2 * (MAX_USER_FRAMES + 1))

/*
 * Advances by one frame. False once walk->stop is set. After STOP_NO_TABLE, walk->step.regs has
 * all that another walk needs to go on from walk->depth.
 */
ALWAYS_INLINE bool walk_next(struct walk *walk)
{
    enum stop_reason stop = walk_frame(walk);
    if (stop == STOP_NONE)
        return true;
    if ((stop == STOP_REGISTER_LOST || stop == STOP_NO_TABLE) && !walk->all_regs) {
        walk_rewind(walk, true);
        return true;
    }
    walk->stop = stop;
    return false;
}
