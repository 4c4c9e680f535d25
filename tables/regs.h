/*
 * A frame's registers, by DWARF number, for the architecture that we are compiled for.
 */
#pragma once

#include "tables/types.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/regs.h"
#else
#include "tables/aarch64/regs.h"
#endif

#define REG_BIT(reg) (1U << (reg))
#define ALL_REGS ((uint32_t)((1ULL << REG_COUNT) - 1))

struct frame_regs {
    uint64_t runtime_pc;
    /* REG_BIT() of each value that is right for this frame. The stack pointer always is. */
    uint32_t known;
    /* runtime_pc is the next instruction to run, not a return address. */
    uint32_t interrupted;
    /* REG_COUNT is a power of two, so a mask bounds an index for the verifier. */
    uint64_t value[REG_COUNT];
};
