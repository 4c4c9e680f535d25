/* Lengths of time and moments, as people type and read them. Moments are Unix time. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define MILLISECOND_NS INT64_C(1000000)

/* "90" (seconds), "250ms", "15m", "1h30m", "1.5 days". "6M" is refused as ambiguous. */
bool times_parse_duration(const char *text, int64_t *duration_ms, GError **error);

/*
 * RFC 3339, an age such as "15m", "now", or a time of day such as "03:10": the latest one that
 * is not after @now_ms. The seconds or the whole time may be left out; the zone is then local.
 */
bool times_parse_moment(const char *text, int64_t now_ms, int64_t *moment_ms, GError **error);

/* RFC 3339 in the local zone, to the second. */
char *times_format(int64_t moment_ms);

/* The wall clock, which may jump. */
int64_t times_now_ms(void);
/* A clock that never jumps, and that runs on while the machine is suspended. */
int64_t times_steady_ms(void);
