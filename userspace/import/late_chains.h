/*
 * Joins samples to the user call chains that the kernel sent after them.
 *
 * Under `perf record --call-graph fp,defer` a sample has a cookie in place of its user frames. They
 * follow in a PERF_RECORD_CALLCHAIN_DEFERRED as the thread returns to user code, once for all the
 * samples of one stay in the kernel.
 *
 * Bound: a fixed amount of memory, past which the waiting samples go on without their chains.
 */
#pragma once

#include "import/perf_record.h"

/* @chain is the user part of the sample's call chain, or NULL if it was due and never came. */
typedef void (*chained_sink)(const struct perf_record *sample, const struct span *chain,
                             void *context);

struct late_chains;

struct late_chains *late_chains_new(chained_sink sink, void *context);
void late_chains_free(struct late_chains *late);

/*
 * Takes every record in order of time, before it is applied. Each sample reaches the sink once: now
 * or later, but before its thread exits or calls exec.
 */
void late_chains_add(struct late_chains *late, const struct perf_record *record);
void late_chains_flush(struct late_chains *late);
