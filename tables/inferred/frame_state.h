/*
 * What is known of a function's frame at one instruction, and how instructions change that. A
 * depth is a distance below the CFA, in bytes.
 */
#pragma once

#include "tables/arch.h"

#define DEPTH_UNKNOWN INT32_MIN

struct frame_state {
    int32_t sp_depth;
    /* One more register that points into the frame, which outlasts alloca() and realignment. */
    int32_t anchor_depth;
    /* A word at the stack pointer + spill_offset that does the same, after realignment. */
    int32_t spill_depth;
    int32_t spill_offset;
    uint8_t anchor_reg;
    bool outermost;
    place places[SLOT_COUNT];
};

_Static_assert(sizeof(struct frame_state) == 18 + sizeof(place) * SLOT_COUNT, "has no padding");

static inline bool frame_state_equals(const struct frame_state *left,
                                      const struct frame_state *right)
{
    return memcmp(left, right, sizeof(*left)) == 0;
}

/* At a function's first instruction. */
struct frame_state frame_state_at_entry(const struct arch *arch);
/* Somewhere inside a function, with nothing known but the stack pointer's depth. */
struct frame_state frame_state_at_depth(const struct arch *arch, int32_t sp_depth);
/* The same, with nothing known but that the frame pointer leads to the return address. */
struct frame_state frame_state_at_record(const struct arch *arch);

/* Does the frame pointer point to where the caller's is saved? */
bool frame_state_has_record(const struct frame_state *state, const struct arch *arch);
void frame_state_apply(struct frame_state *state, const struct arch *arch,
                       const struct instruction *instruction);
/* Forgets what @other does not agree with. True if that was anything. */
bool frame_state_meet(struct frame_state *state, const struct frame_state *other);
/* With RULE_GUESSED, unless it is outermost. RULE_UNSUPPORTED where too little is known. */
struct unwind_rule frame_state_rule(const struct frame_state *state, const struct arch *arch);

/* The stack pointer's depth before @instruction, from its depth after. */
int32_t sp_depth_before(const struct arch *arch, const struct instruction *instruction,
                        int32_t after);
/* Where the caller's frame pointer is before @instruction, at @sp_depth, from where it is after. */
place fp_place_before(const struct arch *arch, const struct instruction *instruction,
                      int32_t sp_depth, place after);
/* Must the frame pointer point to a record before @instruction, given whether it must after? */
bool needs_record_before(const struct arch *arch, const struct instruction *instruction,
                         bool after);
