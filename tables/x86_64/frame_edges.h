/* Prologues and epilogues on x86-64, for frame_size.h. @before is the bytes that end at start_pc.
 */
#pragma once

#include "tables/frame_size_state.h"

enum {
    ARCH_SIZES_FRAMES = true,
    ARCH_EPILOGUE_KEY = 0xc3, /* ret */
    /* The third byte of `sub $n, %rsp`. In `add $n, %rsp` it is ADD_TO_SP. */
    ARCH_PROLOGUE_KEY = 0xec,
    ARCH_PROLOGUE_KEY_AT = 2,
    ADD_TO_SP = 0xc4,
    PUSH = 0x50,
    POP = 0x58,
    RBP_IN_OPCODE = 5,
};

/* The n of such an instruction at the start of @code, if it is whole words; or 0. */
ALWAYS_INLINE uint32_t sp_operand(uint64_t code, uint64_t operation)
{
    if ((code & 0x87ffffff) == (operation << 16 | 0x8348))
        return code >> 24 & 0x7f;
    return (code & 0xffff0007ffffff) == (operation << 16 | 0x8148) ? code >> 24 & 0xffff : 0;
}

ALWAYS_INLINE uint32_t arch_released_bytes(uint64_t code)
{
    return sp_operand(code, ADD_TO_SP);
}

/* Takes in a push or a pop of a register, by @opcode. Gives the register's number, or -1. */
ALWAYS_INLINE int extend_by_register(struct frame_edge *edge, uint64_t before, uint64_t opcode)
{
    if (before >> 59 != opcode >> 3)
        return -1;
    bool has_prefix = (before >> 48 & 0xff) == 0x41;
    edge->start_pc -= 1 + has_prefix;
    edge->frame_bytes += 8;
    return 8 * has_prefix + (int)(before >> 56 & 7);
}

/* Takes in one more instruction. False if there is no more to take. */
OUTLINED bool arch_extend_epilogue(struct frame_edge *edge, uint64_t before)
{
    if (!POINTERS_OK(edge))
        return false;
    if (edge->is_released) {
        if ((before >> 24 & 0x80ffffffff) == 0x246c8b48) /* mov n(%rsp), %rbp */
            edge->fp_depth_bytes = edge->frame_bytes + 8 - (uint32_t)(before >> 56);
        return false;
    }
    bool is_short = (before >> 32 & 0xffffff) == 0xc48348;
    if (is_short || (before >> 8 & 0xffffff) == 0xc48148) {
        edge->start_pc -= is_short ? 4 : 7;
        edge->frame_bytes += arch_released_bytes(is_short ? before >> 32 : before >> 8);
        return edge->is_released = true;
    }
    if (before >> 40 == 0x77f8c5) { /* vzeroupper */
        edge->start_pc -= 3;
        return true;
    }
    int reg = extend_by_register(edge, before, POP);
    if (reg == RBP_IN_OPCODE)
        edge->fp_depth_bytes = edge->frame_bytes + 8;
    return reg >= 0;
}

/* @code starts ARCH_PROLOGUE_KEY_AT bytes before the key. */
ALWAYS_INLINE bool arch_begin_prologue(struct frame_edge *edge, uint64_t code)
{
    edge->start_pc -= ARCH_PROLOGUE_KEY_AT;
    edge->frame_bytes = sp_operand(code, ARCH_PROLOGUE_KEY);
    return edge->frame_bytes;
}

OUTLINED bool arch_extend_prologue(struct frame_edge *edge, uint64_t before)
{
    int reg = POINTERS_OK(edge) ? extend_by_register(edge, before, PUSH) : -1;
    if (reg == RBP_IN_OPCODE)
        edge->fp_depth_bytes = 16;
    else if (reg >= 0 && edge->fp_depth_bytes)
        edge->fp_depth_bytes += 8;
    return reg >= 0;
}
