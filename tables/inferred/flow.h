/*
 * Finds the frame's state at each instruction of a piece of code that has no CFI and no symbols.
 *
 * States flow forward from the entries of functions. What nothing is seen to reach (a function
 * called through a pointer, a case of a switch) is placed by the depth that its way to a return
 * implies. Time and memory are linear in the size of the piece.
 */
#pragma once

#include "tables/builder/rows.h"
#include "tables/inferred/piece.h"

/* Sets the states of a piece that has just been decoded. */
void flow_analyze(const struct piece *piece, const struct row_set *rows);
