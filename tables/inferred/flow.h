/*
 * Finds the frame's state at each instruction of a piece of code that has no CFI and no symbols.
 *
 * States flow forward from the entries of functions. What nothing is seen to reach (a function
 * called through a pointer, a case of a switch) is placed by the depth that its way to a return
 * implies. Time and memory are linear in the size of the piece.
 */
#pragma once

#include "tables/builder/rows.h"
#include "tables/inferred/frame_state.h"

struct flow_node {
    uint32_t offset; /* in the piece */
    uint32_t target; /* the node that a direct call, branch or jump leads to */
    struct instruction instruction;
    int32_t implied_depth; /* of the stack pointer, if the code from here is to return */
    /* Which start reached it, counted from 1. Only with one is the state set. */
    uint32_t origin;
    struct frame_state state;
    bool starts_function;
    bool is_called;
    bool is_jumped_to;
};

/* Decodes the start of @code into @nodes, and sets their states. Returns the bytes covered. */
size_t flow_analyze(GArray *nodes, const struct row_set *rows, struct region code);
