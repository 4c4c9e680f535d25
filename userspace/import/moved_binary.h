/*
 * A binary that is not where it ran, found by the build ID that perf noted: among the user's
 * --debug-file and --debug-dir, and then on their debuginfod server.
 */
#pragma once

#include "binaries/binary.h"
#include "symbols/run.h"

/* A GEqualFunc of two IDs in hex: one from perf.data, and a file's own. */
gboolean is_recorded_build_id(const void *recorded, const void *actual);

/* NULL if there is none. A separate debug file does not count: it has neither code nor CFI. */
struct binary *moved_binary_load(struct symbol_run *run, struct binary_store *store,
                                 const char *recorded_id, const char *path);
