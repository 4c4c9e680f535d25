/* Selecting samples by their labels and their time. */
#pragma once

#include "profile/profile.h"

/* All zero selects everything. A sample must pass every part. */
struct profile_filter {
    const char *process;   /* the process's name, or the first words of its title */
    const char *unit;      /* with or without ".service" */
    const char *container; /* the ID, or the start of it */
    const char *cgroup;    /* that cgroup and those below it */
    const char *thread;
    const char *state;
    uint32_t pid;
    char **where; /* "KEY=VALUE" for any label, matched exactly; ends with NULL */
    /* Unix times, from since_ns up to but not including until_ns. Samples with no time pass. */
    int64_t since_ns;
    int64_t until_ns;
};

/* Whether any part of @filter is about labels. */
bool filter_names_labels(const struct profile_filter *filter);
/* Fails unless each of @filter's `where` has a key and a value. */
bool filter_check_where(const struct profile_filter *filter, GError **error);

/* The positions of the samples that pass, as uint32_t. @filter may be NULL. */
GArray *profile_select(const struct profile *profile, const struct profile_filter *filter);

/*
 * In a timeline a wait is one sample, at its start, however long it lasts. This cuts the waits that
 * cross an end of @filter's time range to their parts inside it. Call it before selecting.
 */
void profile_clip_waits(struct profile *profile, const struct profile_filter *filter);

/* Drops the samples that have values only in other columns, such as memory that has been freed. */
void profile_drop_weightless(struct profile *profile);
