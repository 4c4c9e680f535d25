/* HotSpot's frames on arm64, at the instructions where they are not whole. */
#pragma once

#include "tables/aarch64/code.h"
#include "tables/runtimes/java/callers.h"

enum {
    JAVA_BCP_REG = 22,
    JAVA_WRAPPER_DEPTH = 64, /* below the call stub's frame pointer */
    JAVA_FIXED_BYTES = 80,   /* of an interpreted frame, below its pointer */
    JAVA_INSTRUCTIONS = 8,   /* that are read at the leaf */
    JAVA_RETURN = 0xd65f03c0,
};

/* An instruction that changes the frame, and the shape before it. -1 for any other. */
ALWAYS_INLINE int java_shape_before(uint32_t word, uint64_t frame_bytes)
{
    uint64_t bytes = word >> 10 & 0xfff;
    if (word == JAVA_RETURN || word == 0xa9bf7bfd) /* stp x29, x30, [sp, #-16]! */
        return JAVA_NO_FRAME;
    if (word == 0xa8c17bfd || word == 0x910003fd) /* ldp x29, x30, [sp], #16; mov x29, sp */
        return JAVA_ONLY_RECORD;
    if ((word & 0xffc003ff) == 0xd10003ff) /* sub sp, sp, #n */
        return bytes == frame_bytes        ? JAVA_NO_FRAME
               : bytes + 16 == frame_bytes ? JAVA_ONLY_RECORD
                                           : -1;
    if ((word & 0xffc003ff) == 0x910003ff) /* add sp, sp, #n */
        return bytes == frame_bytes ? JAVA_ALL_BUT_RECORD : JAVA_WHOLE_FRAME;
    if ((word & 0xffc07fff) == 0xa9007bfd) /* stp x29, x30, [sp, #n] */
        return JAVA_ALL_BUT_RECORD;
    /* ldp x29, x30, [sp, #n]; mov sp, x29; a call; a jump */
    bool needs_frame = (word & 0xffc07fff) == 0xa9407bfd || word == 0x910003bf ||
                       (word >> 26 & 31) == 5 || word >> 24 == 0xd6;
    return needs_frame ? JAVA_WHOLE_FRAME : -1;
}

/* Just after a call: ldp x8, x12, [sp], #16; or add sp, sp, #16 */
ALWAYS_INLINE bool java_pops_after_call(struct language_walk *walk)
{
    uint64_t word = java_read(walk, walk->regs.runtime_pc, 4);
    return word == 0xa8c133e8 || word == 0x910043ff;
}

ALWAYS_INLINE uint32_t java_instruction(struct language_walk *walk, int index)
{
    return (uint32_t)(java_scratch(walk)->code[index / 2] >> index % 2 * 32);
}

/* Is the link register still just below the stack, where the frame's record was? */
ALWAYS_INLINE bool java_has_popped(struct language_walk *walk)
{
    uint64_t lr = java_register(walk, REG_LR);
    return !java_blob_has(walk, lr) && lr == java_stack(walk, walk->regs.value[REG_SP] - 8);
}

/* The next instruction that changes the frame shows what it is now. -1 if a jump comes first. */
OUTLINED int java_shape_by_code(struct language_walk *walk, uint64_t frame_bytes)
{
    if (!POINTERS_OK(walk))
        return JAVA_WHOLE_FRAME;
    bool jumps = false;
    for (unsigned i = 0; i < JAVA_INSTRUCTIONS; i++) {
        uint32_t word = java_instruction(walk, i);
        int shape = java_shape_before(word, frame_bytes);
        jumps = word >> 26 == 5 || word >> 16 == 0xd61f; /* b; br */
        if (shape == JAVA_WHOLE_FRAME)
            break;
        if (shape >= 0)
            return shape;
    }
    if (!frame_bytes || java_is_in_prologue(walk))
        return JAVA_PERHAPS_NO_FRAME;
    return jumps ? -1 : JAVA_WHOLE_FRAME;
}

ALWAYS_INLINE enum java_shape java_shape(struct language_walk *walk, uint64_t frame_bytes)
{
    int shape = java_shape_by_code(walk, frame_bytes);
    if (shape >= 0)
        return (enum java_shape)shape;
    /* To throw, or to stop for a safepoint, code that has removed its frame jumps to a stub. */
    bool has_left =
        java_has_popped(walk) &&
        java_register(walk, REG_LR) != java_stack(walk, walk->regs.value[REG_SP] + frame_bytes - 8);
    return has_left ? JAVA_NO_FRAME : JAVA_WHOLE_FRAME;
}

/* The caller of code that has moved the stack pointer to @frame_bytes below it, but saved nothing.
 */
ALWAYS_INLINE void java_offer_unsaved(struct language_walk *walk, uint64_t frame_bytes,
                                      uint64_t trust)
{
    java_offer(walk, java_register(walk, REG_LR), walk->regs.value[REG_SP] + frame_bytes,
               java_register(walk, REG_FP), trust);
}

/* The link register stays as it was while a stub's own frame is there, so it proves nothing. */
ALWAYS_INLINE bool java_stub_may_lack_frame(struct language_walk *walk)
{
    uint8_t shape = java_state(walk)->shape;
    if (shape != JAVA_PERHAPS_NO_FRAME)
        return shape == JAVA_NO_FRAME;
    return !java_stub_may_own_fp(walk) ||
           java_stack(walk, java_register(walk, REG_FP) + 8) != java_register(walk, REG_LR);
}

ALWAYS_INLINE void java_offer_sender(struct language_walk *walk, uint64_t trust)
{
    java_offer(walk, java_register(walk, REG_LR), java_sender_register(walk),
               java_register(walk, REG_FP), trust);
}

/* The interpreter sets its frame pointer some instructions before it fills in the frame. */
ALWAYS_INLINE bool java_is_filling_frame(struct language_walk *walk)
{
    uint32_t saves_sender = 0xa90403ff | java_layout(walk)->sender_reg << 10; /* stp xzr, xN */
    bool found = false;
    for (unsigned i = 0; i < JAVA_INSTRUCTIONS; i++)
        found |= java_instruction(walk, i) == saves_sender;
    return found && java_register(walk, REG_FP) - walk->regs.value[REG_SP] == JAVA_FIXED_BYTES;
}

/*
 * Until the interpreter has built a frame, and once it has removed it, the frame pointer is the
 * caller's. A compiled caller may have left it on an outer interpreted frame, whose registers then
 * look live too. But such a frame is calling.
 */
ALWAYS_INLINE void java_offer_for_interpreter(struct language_walk *walk)
{
    uint64_t sp = walk->regs.value[REG_SP], fp = java_register(walk, REG_FP);
    uint64_t lr = java_register(walk, REG_LR), sender_sp = java_sender_register(walk);
    uint8_t shape = java_state(walk)->shape;
    if (shape == JAVA_ONLY_RECORD || java_is_filling_frame(walk)) {
        if (shape == JAVA_ONLY_RECORD)
            sender_sp = java_stack(walk, fp - JAVA_SENDER_DEPTH);
        java_offer(walk, java_stack(walk, fp + 8), java_sender_sp(fp, sender_sp),
                   java_stack(walk, fp), 0);
        return;
    }
    if (shape != JAVA_NO_FRAME && !java_is_calling(walk, fp)) {
        /* The third instruction after a return takes the position back from the frame. */
        if (walk->regs.runtime_pc != lr + 8)
            java_offer_interpreted(walk, JAVA_IS_RUNNING);
        java_offer_interpreted(walk, 0);
    }
    if (java_blob_has(walk, lr) || java_instruction(walk, 0) == JAVA_RETURN)
        sender_sp = sp;
    else if (shape == JAVA_NO_FRAME && java_has_popped(walk))
        sender_sp = java_stack(walk, sp - 16 - JAVA_SENDER_DEPTH);
    java_offer(walk, lr, sender_sp, fp, 0);
}
