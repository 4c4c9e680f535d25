/*
 * Shortages: running out of tasks, descriptors or memory.
 *
 * A shortage says nothing about the file that was being read, and it often passes. But it strikes
 * deep inside code that takes any failure to mean "not there", and tries the next place. So the
 * call that meets one notes it for its thread, and whoever began the job looks at the end, discards
 * the result and tries again. error_set_errno() notes those that errno names.
 */
#pragma once

#include "base/error.h"
#include "base/shortage_note.h"

/*
 * After a task could not be started: one that has just ended still counts for a moment. Sleeps and
 * is true if another try is worth making, or else notes the shortage. @tries starts at 0.
 */
bool shortage_await_task(unsigned *tries);

/*
 * Attempts the job until it meets no shortage, for up to ten seconds. After that time has once run
 * out, jobs fail quickly until one succeeds. The last attempt's result is left either way.
 */
bool shortage_outlast(attempt_function attempt, void *job, void *context, GError **error);
/* If so, a shortage will be retried, by one thread at a time. */
bool shortage_is_first_attempt(void);
