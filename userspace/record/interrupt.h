/*
 * Requests to stop: Ctrl-C, SIGTERM and a hang-up.
 *
 * Once caught they never end the program. Each cuts short the step that is under way, so that the
 * profile is always saved.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* The signal's number, until interrupt_clear(); else 0. */
extern volatile sig_atomic_t interrupt_signal;

void interrupt_catch(void);
/* Readable while interrupt_signal is set. */
int interrupt_fd(void);
/* If so, the whole foreground job has had the signal, the command included. */
bool interrupt_came_from_terminal(void);
void interrupt_clear(void);
