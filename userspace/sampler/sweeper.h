/*
 * The sweeper: the thread that looks for long waits whose stacks have not been walked (bpf/waits.h
 * has the reasons). It sweeps only when there may be one, and within 1% of a CPU.
 */
#pragma once

#include "sampler/program.h"

struct sweeper;

/* @pace is as for program_pass(). The first sweep finds the threads that are already blocked. */
struct sweeper *sweeper_start(struct program *program, void (*pace)(void *), void *context);
/* Ends the waits that were under way at shared_state.stop_ns, and frees the sweeper. */
void sweeper_finish(struct sweeper *sweeper);
