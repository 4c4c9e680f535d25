/*
 * Compares walks with true stacks, and counts each instruction under one verdict:
 *
 *   right, right-guessed   whole, and equal frame for frame
 *   in-flight              inside longjmp, a throw or a switch of fibers, it shows the destination
 *   a stop reason          right as far as it goes
 *   wrong-guessed          the first wrong frame, or one before it, is marked as guessed
 *   wrong                  a wrong frame, or a wrong claim to be complete, with no such mark
 *   modes-differ           the quick and the all-registers walks disagree
 */
#pragma once

#include "tests/oracle/shadow.h"

/* One for each thread. */
struct judge {
    /* Wrong walks since the last call or return. A jump that follows may show them to be right. */
    GPtrArray *appeals;
};

void judge_instruction(struct judge *judge, struct space *space, const struct frame_regs *regs,
                       const struct call *top);
/* The thread has left its function for @landing_frame under @top, in no ordinary way. */
void judge_hear_appeals(struct judge *judge, uint64_t landing_frame, const struct call *top);
void judge_dismiss_appeals(struct judge *judge);

/* A line for each verdict and the place where the walk last was right: verdict, count, place. */
void judge_print(FILE *out);
