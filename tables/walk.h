/*
 * The walker: from a thread's registers to its frames and one stop reason.
 *
 * This one source runs in BPF and on the host. Before including it, define `struct stack_reader`
 * and stack_read() (see step.h), and `struct walk_source`, which has a member `stack` and whatever
 * else the hooks declared below need. After it, define the hooks.
 *
 * A walk first follows only the stack and frame pointers, by quick rules where it can. If a rule
 * then needs another register, it starts again and tracks every callee-saved one.
 */
#pragma once

#include "tables/code_range.h"
#include "tables/quick.h"

struct walk {
    struct code_range range; /* holds the current frame */
    uint64_t entry_sp;       /* the process's first stack pointer, or 0 */
    uint64_t address_mask;   /* covers the user address space */
    uint64_t next_flags;     /* for the next frame */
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
ALWAYS_INLINE struct quick_cache *walk_quick_cache(struct walk *walk);
/* MAX_USER_FRAMES words. */
ALWAYS_INLINE uint64_t *walk_frames(struct walk *walk);

ALWAYS_INLINE void walk_rewind(struct walk *walk, bool all_regs)
{
    walk->step.regs = walk->first_regs;
    walk->depth = walk->first_depth;
    walk->range.size = 0;
    walk->next_flags = 0;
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
    uint64_t index = walk->depth++;
    OPAQUE(index);
    walk_frames(walk)[index % MAX_USER_FRAMES] = frame | walk->next_flags;
    walk->next_flags = 0;
}

/* Steps by walk->step.rule. */
ALWAYS_INLINE enum stop_reason walk_step(struct walk *walk)
{
    struct step *step = &walk->step;
    /* ld.so's entry code has no CFI, and nothing can be above the first stack pointer. */
    if (step->regs.value[REG_SP] == walk->entry_sp)
        return STOP_COMPLETE;
    enum stop_reason stop = step_frame(step, &walk->source.stack, walk->all_regs);
    if (stop == STOP_NONE)
        step->regs = step->caller;
    return stop;
}

/* JIT compilers that can be profiled at all keep a chain of frame pointers. */
ALWAYS_INLINE enum stop_reason walk_generated_frame(struct walk *walk, uint64_t runtime_pc)
{
    walk_push(walk, FRAME_JIT | runtime_pc);
    walk->step.rule = (struct unwind_rule){
        .kind = RULE_OFFSET,
        .cfa_reg = REG_FP,
        .cfa_offset = 16,
        .places =
            {[SLOT_RA] = place_make(PLACE_AT_CFA, -1), [SLOT_FP] = place_make(PLACE_AT_CFA, -2)},
    };
    enum stop_reason stop = walk_step(walk);
    walk->step.regs.known &= REG_BIT(REG_SP) | REG_BIT(REG_FP);
    return stop == STOP_NONE || stop == STOP_COMPLETE ? stop : STOP_JIT_NO_FRAME_POINTER;
}

/* Any frame that the quick cache did not serve. */
OUTLINED enum stop_reason walk_general_frame(struct walk *walk, uint64_t runtime_pc)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    const struct code_range *range = &walk->range;
    if (range->state == CODE_GENERATED && !walk->leaf_only)
        return walk_generated_frame(walk, runtime_pc);
    if (range->state == CODE_GENERATED)
        return STOP_COMPAT_32;
    if (range->state == CODE_PENDING)
        return STOP_NO_TABLE;

    uint64_t file_offset = runtime_pc - range->runtime_base;
    if (file_offset >> 32)
        return STOP_BAD_BINARY;
    uint64_t frame = frame_native(range->binary_id, (uint32_t)file_offset);
    if (range->state != CODE_HAS_TABLE || walk->leaf_only) {
        walk_push(walk, frame);
        if (range->state == CODE_HAS_TABLE)
            return STOP_COMPAT_32;
        return range->state == CODE_FILE_GONE ? STOP_FILE_GONE : STOP_BAD_BINARY;
    }

    if (!walk_find_rule(walk, (uint32_t)file_offset))
        return STOP_NO_TABLE;
    walk_push(walk, frame);
    quick_rule quick = walk->all_regs ? 0 : quick_from_rule(&walk->step.rule);
    /* Interrupted addresses are too many to be worth a place in the cache. */
    if (quick && !walk->step.regs.interrupted)
        quick_cache_put(walk_quick_cache(walk), frame, quick);
    if (quick > QUICK_OUTERMOST && quick_step(quick, &walk->step.regs, &walk->source.stack))
        return STOP_NONE;
    return walk_step(walk);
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
            return stop;
    }

    uint64_t file_offset = runtime_pc - walk->range.runtime_base;
    if (!regs->interrupted && !walk->all_regs && !(file_offset >> 32)) {
        uint64_t frame = frame_native(walk->range.binary_id, (uint32_t)file_offset);
        quick_rule quick = quick_cache_get(walk_quick_cache(walk), frame);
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
