/*
 * Arenas: the BPF arrays that hold tables while walks run in the kernel.
 *
 * They start small, and each new one doubles the total, up to the budget. Past it, the tables that
 * walks have used least recently are evicted. A table that is not here costs time, never a sample:
 * walks that need it are finished in userspace. Binaries that have the same table share one copy.
 * One thread calls these functions.
 */
#pragma once

#include "sampler/program.h"

struct arenas;
struct table;

struct arenas *arenas_new(struct program *program, uint64_t budget_bytes);
void arenas_free(struct arenas *arenas);

/* Loads the table if there is room. With @needed, makes room. True if it did so now. */
bool arenas_load(struct arenas *arenas, uint32_t binary_id, const struct table *table, bool needed);
/* If the binary has a table here, walks use that until @table is in. Without room for both, it
 * goes. */
void arenas_replace(struct arenas *arenas, uint32_t binary_id, const struct table *table);
void arenas_unload(struct arenas *arenas, uint32_t binary_id);
/* shared_state.clock when a walk last searched the table; 0 unless it is loaded. */
uint64_t arenas_last_use(const struct arenas *arenas, uint32_t binary_id);

/* The most that the loaded tables have taken at once. Thread-safe. */
uint64_t arenas_peak_bytes(const struct arenas *arenas);
