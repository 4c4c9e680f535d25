/*
 * A range of time in the history, merged into one profile.
 *
 * An interval is never split. It belongs to the range that holds its middle, so ranges that meet
 * share no sample; a range too short to hold any middle gets the intervals that it touches.
 */
#pragma once

#include "agent/history/interval.h"
#include "agent/history/measures.h"
#include "profile/merge.h"

/* Those of @intervals that belong to the range. */
GArray *range_select(const GArray *intervals, int64_t since_ms, int64_t until_ms);

/*
 * Each sample gets the label `interval`, so that a report can tell when it was taken. An interval
 * that cannot be read costs a notice. Fails if none can be, or has @measure.
 */
struct profile *range_merge(const char *state_dir, const GArray *intervals, enum measure measure,
                            const struct profile_filter *filter, GError **error);
