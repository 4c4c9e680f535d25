/*
 * Puts records back in order of time.
 *
 * perf copies each CPU's buffer in turn, so a sample can come before the mmap record that explains
 * it. After each round of copies, all that is no newer than the round before can be let through.
 * Bound: past a fixed amount of memory the older half goes, in case a file marks no rounds.
 */
#pragma once

#include "import/perf_record.h"

typedef void (*record_sink)(const struct perf_record *record, void *context);

struct sorter;

struct sorter *sorter_new(record_sink sink, void *context);
void sorter_free(struct sorter *sorter);
AUTOPTR_DEFINE(sorter, sorter_free)

/* Keeps a copy of @record and its parts. */
void sorter_add(struct sorter *sorter, const struct perf_record *record);
void sorter_end_round(struct sorter *sorter);
void sorter_flush(struct sorter *sorter);
