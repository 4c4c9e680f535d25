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

/* Why the step that found a frame may be wrong. */
enum doubt {
    DOUBT_GUESSED = 1,   /* its rule was inferred or guessed */
    DOUBT_GENERATED = 2, /* it was from generated code */
    DOUBT_CHAINED = 4,   /* it had no rule, and followed the frame pointer */
    DOUBT_SWITCHED = 8,  /* it may have led to another stack */
};

/* A return address that a tracer has replaced by its trampoline's. */
struct diverted_return {
    uint64_t caller_sp;
    uint64_t return_pc;
};

/* The kernel's MAX_URETPROBE_DEPTH. */
#define MAX_DIVERTED_RETURNS 64

#define WORDS_UNKNOWN 0xffff

struct frame_regs {
    uint64_t runtime_pc;
    /* REG_BIT() of each value that is right for this frame. The stack pointer always is. */
    uint32_t known;
    /* runtime_pc is the next instruction to run, not a return address. */
    uint8_t interrupted;
    uint8_t doubts; /* enum doubt */
    /* With DOUBT_CHAINED: from the callee's stack pointer to the record that was followed. */
    uint16_t words_passed;
    /* REG_COUNT is a power of two, so a mask bounds an index for the verifier. */
    uint64_t value[REG_COUNT];
};
