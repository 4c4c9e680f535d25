/* A series: a run of samples that have the same labels, which a store keeps under one name. */
#pragma once

#include "profile/profile.h"

/* How many samples from @first on have the same labels as it. */
static inline uint32_t series_length(const struct profile *profile, uint32_t first)
{
    uint32_t end = first;
    while (end < profile->samples->len &&
           profile_sample(profile, end)->labels == profile_sample(profile, first)->labels)
        end++;
    return end - first;
}

/* CPU time is sent as a count of samples and their period, and off-CPU time as nanoseconds. */
static inline bool series_has_counts(const struct profile *profile)
{
    return profile->count_column < profile->column_count;
}
