/*
 * Was a file changed after some moment of a recording?
 *
 * perf's clock counts from the boot, and perf.data seldom has a date. The file's own time is no
 * substitute, since a copy gets a new one. So a moment is dated as if it were of the current boot.
 * For an earlier boot that date is too late, so it never makes an unchanged file seem changed.
 * These calls are thread-safe.
 */
#pragma once

#include "import/perf_meta.h"

/* When the bytes of @fd may last have changed, in Unix time. 0 if that is unknown. */
int64_t file_changed_ns(int fd);

/* Is @unix_ns surely after @perf_ns, a time by the recording's clock? False if that is 0. */
bool is_after_moment(const struct perf_meta *meta, int64_t unix_ns, uint64_t perf_ns);
