/*
 * The state folder's layout, which the agent writes and `unspool query` reads.
 *
 *   version      the layout's version
 *   intervals/   one capture for each interval: SEQUENCE_START_DURATION.pb.gz
 *   uploads/     each destination's progress (progress.h)
 *
 * Sequence numbers, not times, order the intervals and keep their names apart, so a clock that
 * jumps can neither reorder nor overwrite any. Files appear by rename, so a reader needs no lock.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define STATE_VERSION 1
#define INTERVAL_SUFFIX ".pb.gz"

struct interval {
    uint64_t sequence;
    int64_t start_ms; /* Unix time */
    int64_t duration_ms;
    uint64_t disk_bytes; /* only in a history */
};

char *interval_path(const char *state_dir, const struct interval *interval);
/* Returns what follows the interval's name in @file_name, or NULL if it starts with none. */
const char *interval_parse_name(const char *file_name, struct interval *interval);

/* Every struct interval, oldest first. Fails on a layout from a later release. */
GArray *intervals_list(const char *state_dir, GError **error);
