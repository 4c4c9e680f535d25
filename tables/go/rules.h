/*
 * The rule for one position in a Go function.
 *
 * Go code saves no registers for its callers but the frame pointer, yet rules leave the others as
 * PLACE_SAME: the g register does keep its meaning, no Go frame depends on any other across a call
 * to Go, and crosscall2 restores them all for C.
 */
#pragma once

#include "tables/arch.h"
#include "tables/go/scripts.h"

struct go_position {
    const struct arch *arch;
    uint32_t curg_offset;

    /* Of the function. */
    bool has_usual_prologue;
    bool loses_g;
    int32_t frame_depth; /* after its prologue's first change of the stack pointer */

    /* Of the last milestone. */
    enum go_form form;
    int32_t operand;
    int32_t form_depth;

    /* Of the instruction. */
    int32_t depth;
    bool has_saved_fp;
};

struct unwind_rule go_rule(const struct go_position *at);
