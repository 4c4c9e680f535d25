/*
 * The walker: from a thread's registers to its frames and one stop reason.
 *
 * This one source runs in BPF and on the host; walk_state.h says what each must supply. For each
 * frame, the driver here finds its code, adds it to the stack, and hands it to a stepper.
 *
 * A walk first restores only the stack and frame pointers, by quick rules where it can. If a rule
 * then needs a register that was lost, it starts again and tracks every callee-saved one.
 */
#pragma once

#include "tables/steppers.h"

ALWAYS_INLINE void walk_rewind(struct walk *walk, bool all_regs)
{
    walk->step.regs = walk->first_regs;
    walk->depth = walk->first_depth;
    walk->range.size = 0;
    walk->stop = STOP_NONE;
    walk->all_regs = all_regs;
    walk->descents.count = 0;
    walk->sizing.depth = walk->sizing.sure_depth = walk->sizing.turns = 0;
    walk->runtime.has_begun = walk->runtime.in_run = false;
    walk->runtime.declined_depth = 0;
}

/* Starts from walk->first_regs, after @depth frames that are already known. */
ALWAYS_INLINE void walk_begin(struct walk *walk, uint32_t depth)
{
    walk->first_depth = depth;
    walk->leaf_stop = 0;
    walk_rewind(walk, false);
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

/*
 * Adds the current frame, unless its address is in doubt and fails the check. So does the leaf's
 * caller, when the cache does not know it: CFI is most often wrong in the leaf.
 */
ALWAYS_INLINE enum stop_reason walk_admit(struct walk *walk, uint64_t frame, uint64_t runtime_pc)
{
    const struct frame_regs *regs = &walk->step.regs;
    if (regs->doubts || (walk->depth == 1 && !regs->interrupted)) {
        enum stop_reason stop = guess_check(walk, runtime_pc + 1);
        if (stop == STOP_JIT_NO_FRAME_POINTER && tail_call_holds(walk, runtime_pc + 1))
            stop = STOP_NONE;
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
    if (step->rule.kind == RULE_NONE && root_is_function_start(walk, runtime_pc + 1)) {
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
    if (step->rule.kind == RULE_NONE || (given_up && (step->regs.doubts & ~DOUBT_SWITCHED)))
        return STOP_NONE;
    walk->frame = frame;
    walk->stepper = rule_is_go(&step->rule) ? STEPPER_GO : STEPPER_TABLE;
    if (walk->leaf_stop && walk->depth == 1)
        walk->stepper = STEPPER_SUBROUTINE;
    return given_up ? STOP_NO_CFI : STOP_NONE;
}

/* Adds a frame that the quick cache did not serve, and chooses its stepper. */
ALWAYS_INLINE enum stop_reason walk_place_frame(struct walk *walk, uint64_t runtime_pc)
{
    const struct code_range *range = &walk->range;
    if (range->state == CODE_PENDING)
        return STOP_NO_TABLE;
    walk->stepper = STEPPER_GUESS;
    if (range->state == CODE_GENERATED)
        return walk->leaf_only ? STOP_COMPAT_32
                               : walk_admit(walk, generated_frame(range, runtime_pc), runtime_pc);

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

/* Apart from the loop, which 6.1 verifies again for each path that leads to it. */
OUTLINED enum stop_reason walk_uncached_frame(struct walk *walk, uint64_t runtime_pc)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    enum stop_reason stop = walk_place_frame(walk, runtime_pc);
    return stop == STOP_NONE ? stepper_run(walk) : stop;
}

/*
 * A runtime's function returns to what is not code. Zero is what Ruby puts under a fiber's first
 * frame. And a compiler that generated code has called makes that code writable while it works.
 */
OUTLINED enum stop_reason walk_runtime_caller(struct walk *walk, uint64_t runtime_pc,
                                              bool callee_is_runtime)
{
    /* CFI is most often wrong in the leaf. */
    if (!POINTERS_OK(walk) || walk->depth < 2 || walk->step.regs.interrupted)
        return STOP_NOT_CODE;
    if (runtime_pc + 1 == 0)
        return callee_is_runtime ? STOP_COMPLETE : STOP_NOT_CODE;
    /* PHP's compiler is a library, so there the evidence is who called the generated code. */
    bool may_be_compiler = callee_is_runtime || walk->runtime.generated_callers[0].size;
    if (!may_be_compiler || !step_by_runtime_rules(walk))
        return STOP_NOT_CODE;
    walk_push(walk, frame_make(FRAME_JIT, runtime_pc) | FRAME_GUESSED);
    walk->range.size = 0;
    return take_step(&walk->step, STOP_NONE);
}

/* Is this frame to be offered to the runtime's stepper? If so, sets walk->frame. */
OUTLINED bool walk_meets_runtime(struct walk *walk, uint64_t runtime_pc)
{
    if (!POINTERS_OK(walk) || walk->runtime.declined_depth == walk->depth + 1 || walk->leaf_only)
        return false;
    walk->frame = frame_make(FRAME_JIT, runtime_pc);
    if (walk->range.binary_id != walk->runtime.binary_id)
        return walk->range.state == CODE_GENERATED;
    uint32_t file_offset = (uint32_t)(runtime_pc - walk->range.runtime_base);
    walk->frame = frame_native(walk->range.binary_id, file_offset);
    for (int i = 0; i < RUNTIME_RANGES; i++)
        if (file_range_has(walk->runtime.loops[i], file_offset))
            return true;
    return false;
}

/* Takes a step, and adds no frame. */
ALWAYS_INLINE enum stop_reason walk_undo_diversion(struct walk *walk)
{
    uint64_t return_pc = walk_find_real_return(walk);
    if (!return_pc || arch_strip_pc(return_pc, walk->address_mask) == walk->trampoline_pc)
        return guess_blame(STOP_NOT_CODE, walk->step.regs.doubts);
    walk->step.regs.runtime_pc = return_pc;
    return STOP_NONE;
}

ALWAYS_INLINE enum stop_reason walk_frame(struct walk *walk)
{
    struct frame_regs *regs = &walk->step.regs;
    if (walk->depth >= MAX_USER_FRAMES)
        return STOP_TOO_DEEP;
    if (walk->runtime.binary_id)
        walk_keep_sp(walk);

    /* A call can be a function's last instruction, so a return address is looked up inside it. */
    uint64_t runtime_pc = arch_strip_pc(regs->runtime_pc, walk->address_mask) - !regs->interrupted;
    if (!code_range_has(&walk->range, runtime_pc)) {
        if (walk->trampoline_pc && runtime_pc + !regs->interrupted == walk->trampoline_pc)
            return walk_undo_diversion(walk);
        if (runtime_pc + 1 == 0 && root_is_stack_top(walk))
            return STOP_COMPLETE;
        uint32_t callee_binary_id = walk->range.binary_id;
        enum stop_reason stop = walk_find_range(walk, runtime_pc);
        if (stop == STOP_NOT_CODE && !regs->doubts && callee_binary_id && walk->runtime.binary_id)
            return walk_runtime_caller(walk, runtime_pc,
                                       callee_binary_id == walk->runtime.binary_id);
        if (stop != STOP_NONE)
            return guess_blame(stop, regs->doubts);
    }
    /* BPF goes on from here, in hand_over.h. The host has no heap to read, so there it is final. */
    if (walk->runtime.is_on_stack && walk_meets_runtime(walk, runtime_pc))
        return STOP_RUNTIME_PENDING;

    uint64_t file_offset = runtime_pc - walk->range.runtime_base;
    if (!regs->doubts && !walk->all_regs && !(file_offset >> 32)) {
        uint64_t frame = frame_native(walk->range.binary_id, (uint32_t)file_offset);
        quick_rule quick = quick_cache_get(walk_quick_cache(walk), quick_key(frame, regs));
        if (quick == QUICK_OUTERMOST || (quick && quick_step(quick, regs, &walk->source.stack))) {
            walk_push(walk, frame);
            return quick == QUICK_OUTERMOST ? STOP_COMPLETE : STOP_NONE;
        }
    }
    return walk_uncached_frame(walk, runtime_pc);
}

/* True if @stop shows that the leaf's rule was the wrong one, and there is another to try. */
ALWAYS_INLINE bool walk_distrusts_leaf(struct walk *walk, enum stop_reason stop)
{
    if ((stop != STOP_NOT_CODE && stop != STOP_BAD_FRAME) || walk->depth != 1 ||
        walk->first_depth || walk->leaf_stop)
        return false;
    walk->first_regs.runtime_pc += walk->leaf_may_have_run;
    walk->leaf_stop = walk->leaf_may_have_run ? 0 : stop;
    walk->leaf_may_have_run = false;
    return true;
}

/* At most this many calls of walk_next() end a walk. */
#define WALK_MAX_STEPS (2 * (2 * MAX_USER_FRAMES + MAX_DIVERTED_RETURNS + 4))

/*
 * Advances by one frame. False once walk->stop is set. After STOP_NO_TABLE, walk->step.regs has
 * all that another walk needs to go on from walk->depth.
 */
ALWAYS_INLINE bool walk_next(struct walk *walk)
{
    enum stop_reason stop = walk_frame(walk);
    if (stop == STOP_NONE || (stop == STOP_JIT_NO_FRAME_POINTER && step_by_frame_size(walk)))
        return true;
    if (((stop == STOP_REGISTER_LOST || stop == STOP_NO_TABLE) && !walk->all_regs) ||
        walk_distrusts_leaf(walk, stop)) {
        walk_rewind(walk, true);
        return true;
    }
    walk->stop = sizing_settle(walk, stop);
    return false;
}
