/*
 * Names for generated code, from the perf maps that runtimes write (stacks/perf_map.h).
 *
 * A thread of its own follows the processes (stacks/jit_processes.h) and does all the reading, so
 * that a process whose /tmp hangs costs JIT names, and never a sample or a profile.
 */
#pragma once

#include "profile/profile.h"

struct jit_symbols;

/* Samples are watched up to @period_ms after they were taken. Maps are polled as often. */
struct jit_symbols *jit_symbols_new(int period_ms);
/* For an earlier recording: it follows no process, and reads the maps that are left in /tmp. */
struct jit_symbols *jit_symbols_new_past(void);
void jit_symbols_free(struct jit_symbols *symbols);
AUTOPTR_DEFINE(jit_symbols, jit_symbols_free)

/* For each sample that has JIT frames among its tables/frame.h words. Never blocks. */
void jit_symbols_watch(struct jit_symbols *symbols, uint32_t pid, const uint64_t *frames,
                       uint32_t depth);

/*
 * Adds a location for each of @pid's distinct @runtime_pcs: one for each name, and one for all that
 * have no name or an uncertain one. None reveals ASLR. @symbols may be NULL. Blocks for a
 * few seconds at most. One thread calls this at a time.
 */
void jit_symbols_name(struct jit_symbols *symbols, struct profile *profile, uint32_t pid,
                      const uint64_t *runtime_pcs, size_t count, uint32_t *locations);

/* The mapping of all generated code that is no language frame. */
uint32_t jit_symbols_mapping(struct profile *profile);
