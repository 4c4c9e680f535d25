/*
 * What an instruction does to control, to the stack pointer and to saved registers: all that is
 * needed to infer rules for code without CFI. Each architecture decodes into this one form.
 */
#pragma once

#include "tables/cursor.h"

enum flow {
    FLOW_NEXT,
    FLOW_PADDING, /* goes on, but is usually there only to align what follows */
    FLOW_SYSTEM_CALL,
    FLOW_CALL,
    FLOW_BRANCH,
    /* These never go on to the next instruction. */
    FLOW_JUMP,
    FLOW_RETURN,
    FLOW_TRAP, /* or not an instruction */
};

enum effect_kind {
    EFFECT_SET,   /* reg = base + offset */
    EFFECT_STORE, /* *(base + offset) = reg */
    EFFECT_LOAD,  /* reg = *(base + offset) */
};

/* Registers have their DWARF numbers. */
struct effect {
    uint8_t kind;
    uint8_t reg;
    uint8_t base;
    int32_t offset;
};

struct instruction {
    uint8_t size;
    uint8_t flow;
    bool is_direct; /* a call, branch or jump that goes @distance from its own start */
    bool clears_fp; /* the ABI's mark of an outermost frame */
    uint8_t effect_count;
    int32_t distance;
    uint32_t clobbers;        /* a bit for each register that changes in some other way */
    struct effect effects[3]; /* in order */
};

static inline void instruction_add(struct instruction *instruction, enum effect_kind kind,
                                   unsigned reg, unsigned base, int64_t offset)
{
    instruction->effects[instruction->effect_count++] =
        (struct effect){kind, reg, base, (int32_t)offset};
}

static inline bool instruction_goes_on(const struct instruction *instruction)
{
    return instruction->flow < FLOW_JUMP;
}

/* @code is not empty. The size of the result is at least 1. */
struct instruction x86_64_decode(struct span code);
struct instruction aarch64_decode(struct span code);
