/*
 * Runs a stopped thread's instructions in our own process, which saves a trap for each.
 *
 * The processor itself runs a copy of each instruction, with the thread's registers, on a mirror
 * of its memory. Only branches and what else depends on the instruction's address are emulated.
 * A system call, an instruction that faults and any that is in doubt are left to the thread.
 */
#pragma once

#include "tests/oracle/space.h"

/* False if the process has other threads, or cannot be mirrored. */
bool proxy_begin(struct space *space);
/* Runs one instruction, and gives the registers after it. If false, nothing has changed. */
bool proxy_run(struct frame_regs *regs);
/* Gives the thread its registers and memory back. */
void proxy_end(void);
