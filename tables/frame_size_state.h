/* What a walk keeps for frame_size.h. */
#pragma once

#include "tables/code_range.h"
#include "tables/quick_rule.h"

/* A prologue or an epilogue, which is read from its end back to @start_pc. */
struct frame_edge {
    uint64_t start_pc;
    uint32_t frame_bytes;    /* by how much it moves the stack pointer */
    uint32_t fp_depth_bytes; /* how far below the CFA it keeps the frame pointer, or 0 */
    bool is_released;        /* an epilogue's addition to the stack pointer has been read */
};

#define KNOWN_SIZES 8

struct sizing {
    /* A walk starts with these three at zero. */
    uint32_t depth;      /* just after the newest frame of generated code */
    uint32_t sure_depth; /* before the first frame that a size gave */
    uint32_t turns;

    /* That newest frame. */
    bool interrupted;
    uint64_t runtime_pc, sp, fp;
    struct code_range code;

    /* The search. Here, the verifier need not follow its values. */
    uint64_t next_pc;
    struct frame_edge edge;
    /* For recursion, by a hash of the pc. They last for one walk, since the code may change. */
    struct known_size {
        uint64_t runtime_pc;
        quick_rule rule;
    } known[KNOWN_SIZES];
};

/* How many of @word's bytes, from the lowest, come before one that is @key. */
ALWAYS_INLINE uint64_t bytes_before(uint64_t word, uint8_t key)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t differences = word ^ key * ones;
    uint64_t matches = (differences - ones) & ~differences & 0x80 * ones;
    return (((matches - 1) & ~matches) >> 7 & ones) * ones >> 56;
}
