/* What the ABI and the kernel fix about frames on arm64. */
#pragma once

#include "tables/rule.h"

enum {
    ARCH_SLOT_COUNT = SLOT_OTHERS + 10,
    ARCH_LINK_REG = 30,
    /* The registers that a callee may change, but for the link register. */
    ARCH_SCRATCH_REGS = 0x7ffff,
    /* Those of the slots from SLOT_OTHERS on. */
    ARCH_OTHER_SAVED_REGS = 0x1ff80000,
    ARCH_RED_ZONE_BYTES = 0,
    /* From the stack pointer in a signal trampoline to the saved registers: past siginfo, the
     * start of ucontext and the fault address. */
    SIGNAL_REGS_OFFSET = 128 + 176 + 8,
    SIGNAL_PC_WORD = 32,
};

/* The register that a slot from SLOT_OTHERS on stands for. */
ALWAYS_INLINE unsigned arch_slot_reg(unsigned slot)
{
    return 19 + slot - SLOT_OTHERS;
}

ALWAYS_INLINE unsigned arch_signal_word(unsigned reg)
{
    return reg;
}

/* In the common frame the return address follows the saved frame pointer. */
ALWAYS_INLINE unsigned arch_ra_depth(unsigned fp_depth)
{
    return fp_depth - 1;
}

/* Pointer authentication keeps a signature in the bits above the user address space. */
ALWAYS_INLINE uint64_t arch_strip_pc(uint64_t pc, uint64_t address_mask)
{
    return pc & address_mask;
}
