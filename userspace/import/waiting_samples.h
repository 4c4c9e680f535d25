/*
 * Samples whose walks wait for unread code, each with its thread and process as they were.
 *
 * Bound: once they take 32 MiB, the code is read and they are finished.
 */
#pragma once

#include "import/tasks.h"
#include "import/unread_code.h"

struct waiting_samples;

/* False if the sample met unread code, which it has asked for. @chain is as for a chained_sink. */
typedef bool (*sample_attempt)(const struct perf_record *record, const struct thread *thread,
                               const struct span *chain, void *context);

struct waiting_samples *waiting_samples_new(struct unread_code *unread, sample_attempt attempt,
                                            void *context);
void waiting_samples_free(struct waiting_samples *waiting);

/* Attempts the sample now, and if need be again later. @record is from perf_record_copy(). */
void waiting_samples_add(struct waiting_samples *waiting, const struct perf_record *record,
                         const struct thread *thread, const struct span *chain);
void waiting_samples_finish(struct waiting_samples *waiting);
