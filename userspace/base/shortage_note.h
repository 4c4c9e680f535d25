/* The note that a thread keeps of the shortage that its job has met: see shortage.h. */
#pragma once

#include <stdbool.h>

enum shortage {
    SHORTAGE_NONE,
    SHORTAGE_TASKS,
    SHORTAGE_DESCRIPTORS,
    SHORTAGE_MEMORY,
};

/* Never SHORTAGE_TASKS: EAGAIN means that only after a fork or a clone. */
enum shortage shortage_of_errno(int cause);
const char *shortage_text(enum shortage shortage);

/* Has no effect outside an attempt. */
void shortage_note(enum shortage shortage);
/* Whether the attempt that this thread is in has met one, so that its result will be discarded. */
enum shortage shortage_met(void);

/* One go at a job. It must first drop what an earlier one left. */
typedef void (*attempt_function)(void *job, void *context);

enum shortage shortage_attempt(attempt_function attempt, void *job, void *context);
bool shortage_is_in_attempt(void);
