/*
 * The ledger of a heap profile: which sampled allocations are still live, and what each stands for.
 *
 * An allocation's sample and the records of what became of it may come in any order. One that has
 * ended is added to its row and forgotten. One thread uses a ledger at a time.
 */
#pragma once

#include "base/scope.h"
#include "bpf/probe_records.h"
#include "profile/profile.h"

/* Go's sample types, in Go's order. */
enum heap_column {
    HEAP_ALLOC_OBJECTS,
    HEAP_ALLOC_SPACE,
    HEAP_INUSE_OBJECTS,
    HEAP_INUSE_SPACE,
    HEAP_COLUMN_COUNT,
};

struct heap_ledger;

struct heap_ledger *heap_ledger_new(uint64_t interval_bytes);
void heap_ledger_free(struct heap_ledger *ledger);
AUTOPTR_DEFINE(heap_ledger, heap_ledger_free)

/* @row is the caller's number for the sample's stack and labels. They are dense. */
void heap_ledger_add_sample(struct heap_ledger *ledger, uint64_t id, uint64_t size, uint32_t row,
                            uint32_t pid, uint64_t time_ns);
void heap_ledger_add_record(struct heap_ledger *ledger, const struct heap_record *record);
/* Nothing that was allocated in @span is live, since its free might not have been seen. */
void heap_ledger_disown(struct heap_ledger *ledger, const struct heap_span *span);

/* Once, at the end. HEAP_COLUMN_COUNT values for each row, which the caller frees. */
int64_t *heap_ledger_close(struct heap_ledger *ledger);
/* Gives an empty profile the columns and the period. */
void heap_ledger_describe(const struct heap_ledger *ledger, struct profile *profile);
