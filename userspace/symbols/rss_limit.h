/*
 * Keeps a worker's mapped files from adding up in its resident memory.
 *
 * Debug information is mapped whole and read in passing. When the pages touched since the last
 * time reach the budget, all are let go: they stay in the page cache, and every pointer stays
 * valid. The state is the process's, since a worker does one job.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

void rss_limit_set(uint64_t bytes);

/* The file, mapped read-only until the last reference is dropped. Does not take @fd. */
GBytes *rss_limit_map(int fd, GError **error);

/* Costs one system call. Call it after every few pages that may be new. */
void rss_limit_trim(void);

/* For a reader that has moved forward to @at. @trimmed_at starts where the reader did. */
static inline void rss_limit_trim_behind(const uint8_t *at, const uint8_t **trimmed_at)
{
    if (G_UNLIKELY(at - *trimmed_at > 256 << 10)) {
        *trimmed_at = at;
        rss_limit_trim();
    }
}
