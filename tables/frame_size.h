/*
 * Generated code that keeps no frame pointer, once following that has failed. A compiled function
 * has one frame size from its prologue to its epilogue, and the nearest of each in memory is nearly
 * always its own. So the next epilogue gives the size, or else the last prologue.
 *
 * What is found so is a guess, and is kept only if the walk then reaches an outermost frame.
 */
#pragma once

#include "tables/guess.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/frame_edges.h"
#else
#include "tables/aarch64/frame_edges.h"
#endif

enum {
    SIZING_REACH_BYTES = 16 << 10,
    SIZING_BLOCK_BYTES = 128,
    /*
     * A search takes a turn for each block, and for each byte that could be what it looks for. It
     * does so in rounds, because 6.1 verifies every iteration of a loop.
     */
    SIZING_ROUND_TURNS = 16,
    SIZING_ROUNDS = 16,
    /* For all frames of a walk, which may be in an interrupt. */
    SIZING_WALK_TURNS = 1024,
    SIZING_INSTRUCTIONS = 10,
};

/* Before a step from generated code. */
ALWAYS_INLINE void sizing_note_frame(struct walk *walk)
{
    struct sizing *sizing = &walk->sizing;
    const struct frame_regs *regs = &walk->step.regs;
    sizing->runtime_pc = regs->runtime_pc;
    sizing->sp = regs->value[REG_SP];
    sizing->fp = regs->value[REG_FP];
    sizing->code = walk->range;
    sizing->interrupted = regs->interrupted;
    sizing->depth = walk->depth;
}

/* Sets walk->code from the noted frame's mapping. The stack's reader takes a page at a time. */
ALWAYS_INLINE bool sizing_read(struct walk *walk, uint64_t runtime_pc)
{
    const struct code_range *code = &walk->sizing.code;
    return runtime_pc - code->runtime_start <= code->size - 8 &&
           stack_read(&walk->source.stack, runtime_pc, &walk->code);
}

/*
 * Is the byte at @key_pc the return of an epilogue, or if not @forward, in the instruction that
 * ends a prologue? Sets sizing.edge.
 */
OUTLINED bool sizing_read_edge(struct walk *walk, uint64_t key_pc, bool forward)
{
    if (!POINTERS_OK(walk))
        return false;
    struct sizing *sizing = &walk->sizing;
    struct frame_edge *edge = &sizing->edge;
    *edge = (struct frame_edge){.start_pc = key_pc};
    if (!forward && !(sizing_read(walk, key_pc - ARCH_PROLOGUE_KEY_AT) &&
                      arch_begin_prologue(edge, walk->code)))
        return false;
    for (int i = 0; i < SIZING_INSTRUCTIONS && edge->start_pc != sizing->runtime_pc; i++)
        if (!sizing_read(walk, edge->start_pc - 8) ||
            !(forward ? arch_extend_epilogue(edge, walk->code)
                      : arch_extend_prologue(edge, walk->code)))
            break;
    return edge->frame_bytes != 0;
}

/* Moves sizing.next_pc over at most a block. True if the last byte that it passed is the key. */
OUTLINED bool sizing_seek_key(struct walk *walk, bool forward)
{
    if (!POINTERS_OK(walk))
        return false;
    struct sizing *sizing = &walk->sizing;
    /* The reader keeps what follows the first word that it is asked for. */
    if (!forward)
        sizing_read(walk, (sizing->next_pc - SIZING_BLOCK_BYTES) & -(uint64_t)1024);
    for (int i = 0; i < SIZING_BLOCK_BYTES / 8; i++) {
        if (!sizing_read(walk, sizing->next_pc - (forward ? 0 : 8))) {
            sizing->next_pc = 0;
            return false;
        }
        uint64_t passed = forward ? bytes_before(walk->code, ARCH_EPILOGUE_KEY)
                                  : bytes_before(__builtin_bswap64(walk->code), ARCH_PROLOGUE_KEY);
        sizing->next_pc += (passed < 8 ? passed + 1 : 8) * (forward ? 1 : -1);
        if (passed < 8)
            return true;
    }
    return false;
}

/* The rule that a search has ended with, or 0. */
OUTLINED quick_rule sizing_edge_rule(struct walk *walk, bool forward)
{
    if (!POINTERS_OK(walk) || !walk->sizing.next_pc)
        return 0;
    struct sizing *sizing = &walk->sizing;
    uint32_t frame_bytes = sizing->edge.frame_bytes + 8;
    /* A call's arguments are popped as soon as it returns. */
    if (forward && sizing->edge.start_pc > sizing->runtime_pc &&
        sizing_read(walk, sizing->runtime_pc))
        frame_bytes += arch_released_bytes(walk->code);
    return quick_make(false, (int32_t)frame_bytes, (int32_t)sizing->edge.fp_depth_bytes);
}

/* Takes a round of turns. True once it has set sizing.edge, or sizing.next_pc is 0 for a failure.
 */
OUTLINED bool sizing_search_round(struct walk *walk, bool forward)
{
    if (!POINTERS_OK(walk))
        return true;
    struct sizing *sizing = &walk->sizing;
    for (int i = 0; i < SIZING_ROUND_TURNS; i++) {
        bool at_key = sizing_seek_key(walk, forward);
        if (sizing->next_pc - sizing->runtime_pc + SIZING_REACH_BYTES > 2 * SIZING_REACH_BYTES ||
            ++sizing->turns > SIZING_WALK_TURNS)
            sizing->next_pc = 0;
        if (!sizing->next_pc ||
            (at_key && sizing_read_edge(walk, sizing->next_pc - forward, forward)))
            return true;
    }
    return false;
}

/* The noted frame's rule by the nearest epilogue after it, or prologue before it; or 0. */
ALWAYS_INLINE quick_rule sizing_search(struct walk *walk, bool forward)
{
    struct sizing *sizing = &walk->sizing;
    sizing->next_pc = sizing->runtime_pc;
    bool ended = false;
    for (int i = 0; i < SIZING_ROUNDS && !ended; i++)
        ended = sizing_search_round(walk, forward);
    return ended ? sizing_edge_rule(walk, forward) : 0;
}

/* Does @rule lead from the noted frame to a call, made as the ABI says? Sets step.caller. */
OUTLINED bool sizing_rule_holds(struct walk *walk, quick_rule rule)
{
    if (!POINTERS_OK(walk) || !rule)
        return false;
    struct frame_regs *caller = &walk->step.caller;
    caller->known = REG_BIT(REG_SP) | REG_BIT(REG_FP);
    caller->value[REG_SP] = walk->sizing.sp;
    caller->value[REG_FP] = walk->sizing.fp;
    return quick_step(rule, caller, &walk->source.stack) && caller->value[REG_SP] % 16 == 0 &&
           walk_read_code(walk, caller->runtime_pc - 8) == STOP_NONE &&
           guess_ends_in_call(walk->code);
}

ALWAYS_INLINE bool sizing_find_caller(struct walk *walk)
{
    struct sizing *sizing = &walk->sizing;
    if (sizing->interrupted && sizing_rule_holds(walk, quick_make(false, 8, 0)))
        return true;
    if (!sizing->turns)
        __builtin_memset(sizing->known, 0, sizeof(sizing->known));
    struct known_size *known =
        &sizing->known[opaque(sizing->runtime_pc * 0x9e3779b97f4a7c15ULL >> 40) % KNOWN_SIZES];
    if (known->runtime_pc == sizing->runtime_pc && sizing_rule_holds(walk, known->rule))
        return true;
    known->runtime_pc = sizing->runtime_pc;
    return sizing_rule_holds(walk, known->rule = sizing_search(walk, true)) ||
           sizing_rule_holds(walk, known->rule = sizing_search(walk, false));
}

/* After STOP_JIT_NO_FRAME_POINTER: steps from the newest frame, if that is generated code. */
OUTLINED bool step_by_frame_size(struct walk *walk)
{
    if (!POINTERS_OK(walk) || !ARCH_SIZES_FRAMES)
        return false;
    struct sizing *sizing = &walk->sizing;
    struct step *step = &walk->step;
    bool was_sized = step->regs.value[REG_SP] != sizing->sp && !(step->regs.doubts & DOUBT_CHAINED);
    if (!sizing->depth || sizing->depth != walk->depth || was_sized || walk->runtime.is_on_stack)
        return false;
    walk->range = sizing->code;
    if (!sizing_find_caller(walk))
        return false;
    step->regs = step->caller;
    step->regs.doubts = DOUBT_GENERATED | DOUBT_GUESSED;
    sizing->sure_depth = sizing->sure_depth ?: walk->depth;
    return true;
}

/* Was the current frame found so? Then the frame pointer is likely that of a frame further out. */
ALWAYS_INLINE bool sizing_led_here(const struct walk *walk)
{
    return walk->sizing.sure_depth && walk->step.regs.doubts == (DOUBT_GENERATED | DOUBT_GUESSED);
}

/* The walk ends with @stop. Takes back the frames from the first such guess on, if it has failed.
 */
ALWAYS_INLINE enum stop_reason sizing_settle(struct walk *walk, enum stop_reason stop)
{
    if (!walk->sizing.sure_depth || stop == STOP_COMPLETE || stop == STOP_TOO_DEEP ||
        stop == STOP_NO_TABLE)
        return stop;
    walk->depth = walk->sizing.sure_depth;
    return STOP_JIT_NO_FRAME_POINTER;
}
