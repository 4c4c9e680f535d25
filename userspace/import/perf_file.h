/*
 * The container of a perf.data: its header, its sections and its compression. What comes out is the
 * kernel's own records, in the order in which perf wrote them.
 */
#pragma once

#include "base/error.h"
#include "import/perf_meta.h"

/* No later record is older than the newest one of the round before this. */
#define PERF_RECORD_FINISHED_ROUND 68

struct perf_file;

/* @fd is a file, or a pipe from `perf record -o -`. It stays the caller's. */
struct perf_file *perf_file_open(int fd, GError **error);
void perf_file_close(struct perf_file *file);
AUTOPTR_DEFINE(perf_file, perf_file_close)

/* For a pipe, this fills up as records are read. */
struct perf_meta *perf_file_meta(const struct perf_file *file);

/* A record with its header, valid until the next call. Empty at the end. */
struct span perf_file_next(struct perf_file *file);
/* Why the records ended early, or NULL if they did not. */
const char *perf_file_damage(const struct perf_file *file);
