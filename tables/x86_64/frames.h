/* What the ABI and the kernel fix about frames on x86-64. */
#pragma once

#include "tables/rule.h"

enum {
    ARCH_SLOT_COUNT = SLOT_OTHERS + 5,
    /* A call pushes the return address: there is no link register. */
    ARCH_LINK_REG = -1,
    /* The registers that a callee may change. */
    ARCH_SCRATCH_REGS = 0x0f37,
    /* Those of the slots from SLOT_OTHERS on. */
    ARCH_OTHER_SAVED_REGS = 0xf008,
    /* Bytes below the stack pointer that still belong to the frame. */
    ARCH_RED_ZONE_BYTES = 128,
    /* From the stack pointer in a signal trampoline to the saved registers. */
    SIGNAL_REGS_OFFSET = 40,
    SIGNAL_PC_WORD = 16,
};

/* The register that a slot from SLOT_OTHERS on stands for. */
ALWAYS_INLINE unsigned arch_slot_reg(unsigned slot)
{
    return slot == SLOT_OTHERS ? 3 : 11 + slot - SLOT_OTHERS;
}

/* Where struct sigcontext keeps a register: one hex digit for each, rax last. */
ALWAYS_INLINE unsigned arch_signal_word(unsigned reg)
{
    return (0x76543210fa89becdULL >> (4 * reg)) & 15;
}

/* In the common frame, how many words below the CFA the return address is. */
ALWAYS_INLINE unsigned arch_ra_depth(unsigned fp_depth __attribute__((unused)))
{
    return 1;
}

/* Removes what is not part of a code address. @address_mask covers the user address space. */
ALWAYS_INLINE uint64_t arch_strip_pc(uint64_t pc, uint64_t address_mask __attribute__((unused)))
{
    return pc;
}
