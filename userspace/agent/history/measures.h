/*
 * What an interval measures: CPU time, and with `off-cpu = yes` also the time spent waiting.
 *
 * Both are in one capture, so that an interval is still saved, expired and uploaded as one. Its
 * first two columns and its default are those of a CPU profile, and a wait has 0 in both. Whoever
 * knows nothing of the other two therefore reads the CPU profile.
 */
#pragma once

#include "profile/profile.h"

enum measure {
    MEASURE_CPU,
    MEASURE_OFF_CPU,
};

/* The value of --mode. Leaves @measure alone if @text is NULL. */
bool measure_parse(const char *text, enum measure *measure, GError **error);

/* Makes an interval of a profile of wall time. */
void measures_separate(struct profile *wall);

static inline enum measure measure_of(const struct profile_sample *sample)
{
    return sample->weight ? MEASURE_CPU : MEASURE_OFF_CPU;
}

/* Makes @interval a plain profile of one measure. False if that was not being recorded. */
bool measures_keep(struct profile *interval, enum measure measure);
/* Leaves a plain profile only its weights, and calls them @type. */
void measures_drop_counts(struct profile *profile, const char *type);
