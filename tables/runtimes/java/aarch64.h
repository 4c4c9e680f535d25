/* HotSpot's frames on arm64, at the instructions where they are not whole. */
#pragma once

#include "tables/aarch64/code.h"
#include "tables/runtimes/java/callers.h"

enum {
    JAVA_BCP_REG = 22,
    JAVA_SENDER_REG = 13,    /* around a call of the interpreter, the caller's stack pointer */
    JAVA_WRAPPER_DEPTH = 64, /* below the call stub's frame pointer */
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

/* The next instruction that changes the frame shows what it is now. */
OUTLINED enum java_shape java_shape(struct language_walk *walk, uint64_t frame_bytes)
{
    if (!POINTERS_OK(walk))
        return JAVA_WHOLE_FRAME;
    for (int i = 0; i < 8; i++) {
        uint32_t word = (uint32_t)(java_scratch(walk)->code[i / 2] >> i % 2 * 32);
        int shape = java_shape_before(word, frame_bytes);
        if (shape == JAVA_WHOLE_FRAME)
            break;
        if (shape >= 0)
            return (enum java_shape)shape;
    }
    return frame_bytes && !java_is_in_prologue(walk) ? JAVA_WHOLE_FRAME : JAVA_PERHAPS_NO_FRAME;
}

/* The caller of code that has moved the stack pointer to @frame_bytes below it, but saved nothing.
 */
ALWAYS_INLINE void java_offer_unsaved(struct language_walk *walk, uint64_t frame_bytes,
                                      uint64_t trust)
{
    java_offer(walk, java_register(walk, REG_LR), walk->regs.value[REG_SP] + frame_bytes,
               java_register(walk, REG_FP), trust);
}

ALWAYS_INLINE void java_offer_sender(struct language_walk *walk, uint64_t trust)
{
    java_offer(walk, java_register(walk, REG_LR), java_register(walk, JAVA_SENDER_REG),
               java_register(walk, REG_FP), trust);
}

/*
 * Until the interpreter has built a frame, and once it has removed it, the registers of an outer
 * interpreted frame may look live. The link register tells: in a frame it is the interpreter's own
 * address, or that frame's return address.
 */
ALWAYS_INLINE void java_offer_for_interpreter(struct language_walk *walk)
{
    uint64_t lr = java_register(walk, REG_LR), fp = java_register(walk, REG_FP);
    bool has_frame =
        java_blob_has(walk, lr) || lr == java_stack(walk, fp + 8) || !java_may_be_code(walk, lr);
    if (has_frame)
        java_offer_interpreted(walk, JAVA_IS_RUNNING);
    if ((uint32_t)java_scratch(walk)->code[0] == JAVA_RETURN)
        java_offer_unsaved(walk, 0, 0);
    java_offer_sender(walk, has_frame ? JAVA_GUESS : 0);
    java_offer_interpreted(walk, JAVA_IS_RUNNING | JAVA_GUESS);
}
