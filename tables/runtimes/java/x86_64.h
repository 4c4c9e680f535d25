/* HotSpot's frames on x86-64, at the instructions where they are not whole. */
#pragma once

#include "tables/runtimes/java/callers.h"
#include "tables/x86_64/code.h"

enum {
    JAVA_RAX = 0,
    JAVA_RBX = 3,
    /* The interpreter's position. Around a call, the caller's stack pointer or return address. */
    JAVA_BCP_REG = 13,
    JAVA_WRAPPER_DEPTH = 48, /* below the call stub's frame pointer */
};

/* @code starts with sub $n, %rsp: n. Otherwise 0. */
ALWAYS_INLINE uint64_t java_reserved_bytes(uint64_t code)
{
    if ((code & 0xfffdff) != 0xec8148)
        return 0;
    return code & 0x200 ? (uint8_t)(code >> 24) : (uint32_t)(code >> 24);
}

/* What a method does after it has removed its frame, or before it builds one. */
ALWAYS_INLINE bool java_is_frameless_code(uint64_t code)
{
    return (uint8_t)code == 0xc3 || (uint8_t)code == 0x55 || /* ret; push %rbp */
           (code & 0xffffff) == 0x248489 ||                  /* the probe of the stack */
           (code & 0x3fffff) == 0x273b49 ||                  /* cmp n(%r15), %rsp */
           (code & 0xff00000000ffff) == 0xc300000000870f ||  /* ja; ret */
           (code & 0xff00000000ffff) == 0xc3000000000585 ||  /* 8's poll; ret */
           (code & 0x3fffff) == 0x178b4d || (uint32_t)code == 0xc3028541; /* 11's poll */
}

/* No call has a fixed sequence for that. */
ALWAYS_INLINE bool java_pops_after_call(struct language_walk *walk __attribute__((unused)))
{
    return false;
}

/* Compiled code keeps the stack aligned, so only a missing frame or a push leaves it otherwise. */
OUTLINED enum java_shape java_shape(struct language_walk *walk, uint64_t frame_bytes)
{
    if (!POINTERS_OK(walk))
        return JAVA_WHOLE_FRAME;
    uint64_t code = java_scratch(walk)->code[0];
    if (walk->regs.value[REG_SP] & 8)
        return !frame_bytes || java_is_frameless_code(code) || java_is_in_prologue(walk)
                   ? JAVA_NO_FRAME
                   : JAVA_PERHAPS_NO_FRAME;
    if ((uint8_t)code == 0x5d || arch_starts_frame(code << 8 | 0x55) ||
        java_reserved_bytes(code) + 16 == frame_bytes)
        return JAVA_ONLY_RECORD;
    /* mov %rbp, n(%rsp) */
    bool saves_fp = (code & 0xff3fffff) == 0x242c8948 && java_is_in_prologue(walk);
    return saves_fp ? JAVA_ALL_BUT_RECORD : JAVA_WHOLE_FRAME;
}

/* The caller of code that has moved the stack pointer to @frame_bytes below it, but saved nothing.
 */
ALWAYS_INLINE void java_offer_unsaved(struct language_walk *walk, uint64_t frame_bytes,
                                      uint64_t trust)
{
    uint64_t sp = walk->regs.value[REG_SP] + (frame_bytes ?: 8);
    java_offer(walk, java_stack(walk, sp - 8), sp, java_register(walk, REG_FP), trust);
}

/* Compiled code calls the stubs with a size. A signal can enter one, with no return address. */
ALWAYS_INLINE bool java_stub_may_lack_frame(struct language_walk *walk)
{
    return !java_frame_bytes(walk) || (walk->regs.value[REG_SP] & 8);
}

/* Between an adapter's start and the interpreter's frame, the return address is often moved. */
ALWAYS_INLINE void java_offer_sender(struct language_walk *walk, uint64_t trust)
{
    uint64_t sp = walk->regs.value[REG_SP], fp = java_register(walk, REG_FP);
    uint64_t sender = java_sender_register(walk);
    java_offer(walk, java_stack(walk, sp), sender, fp, trust);
    java_offer(walk, java_register(walk, JAVA_RAX), sender, fp, trust);
}

ALWAYS_INLINE void java_offer_for_interpreter(struct language_walk *walk)
{
    uint64_t sp = walk->regs.value[REG_SP], fp = java_register(walk, REG_FP);
    uint64_t r13 = java_register(walk, JAVA_BCP_REG), rbx = java_register(walk, JAVA_RBX);
    /* A return is leave; pop %r13; mov %rbx, %rsp; jmp *%r13. */
    if ((uint16_t)java_scratch(walk)->code[0] == 0x5d41)
        java_offer(walk, java_stack(walk, sp), rbx, fp, 0);
    if (fp - sp <= java_layout(walk)->bcp_depth) { /* the frame is being pushed */
        uint64_t sender = fp == sp ? r13 : java_stack(walk, fp - JAVA_SENDER_DEPTH);
        java_offer(walk, java_stack(walk, fp + 8), sender, java_stack(walk, fp), 0);
    }
    java_offer_interpreted(walk, JAVA_IS_RUNNING);
    java_offer_sender(walk, 0);
    if (arch_starts_frame(java_scratch(walk)->code[0] << 8 | 0x55))
        java_offer(walk, java_stack(walk, sp + 8), r13, fp, 0);
    java_offer(walk, r13, rbx, fp, 0);
}
