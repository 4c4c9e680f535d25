/*
 * Is code that nothing is seen to reach in the middle of a function? A case of a switch, or a
 * handler of an interpreter, gives itself away by what it does before it touches the stack pointer.
 */
#pragma once

#include "tables/inferred/piece.h"

struct context {
    /* The state where it joins code that is known to be inside a frame, or NULL. */
    const struct frame_state *joined;
    /* It reads or writes through a frame pointer that it did not set, as no function's start does.
     */
    bool uses_frame_pointer;
};

/* Does @piece often add to the frame pointer? Then that is some other pointer, as in GHC's code. */
bool steps_frame_pointer(const struct piece *piece, const struct arch *arch);
/* Looks at a bounded number of the instructions that node @index leads to. */
struct context find_context(const struct piece *piece, const struct arch *arch, uint32_t index);
