/*
 * Copying samples from one profile into another: to add profiles up, select from one or split it.
 *
 * Only what the copied samples use is copied, and equal stacks merge, so memory follows the
 * distinct stacks however many profiles go in. Name the locations first: the copy holds no
 * binaries.
 */
#pragma once

#include "profile/profile.h"

/* Selects samples by their labels and time. All zero selects everything. */
struct profile_filter {
    const char *process;   /* the process's name, or the first words of its title */
    const char *unit;      /* with or without ".service" */
    const char *container; /* the ID, or the start of it */
    const char *cgroup;    /* that cgroup and those below it */
    const char *thread;
    const char *state;
    uint32_t pid;
    /* Unix times, from since_ns up to but not including until_ns. Samples with no time pass. */
    int64_t since_ns;
    int64_t until_ns;
};

/* The positions of the samples that pass, as uint32_t. @filter may be NULL. */
GArray *profile_select(const struct profile *profile, const struct profile_filter *filter);

/*
 * In a timeline a wait is one sample, at its start, however long it lasts. This cuts the waits that
 * cross an end of @filter's time range to their parts inside it. Call it before selecting.
 */
void profile_clip_waits(struct profile *profile, const struct profile_filter *filter);

/* Fails unless both measure the same thing in the same unit. */
bool profile_check_alike(const struct profile *a, const struct profile *b, GError **error);

/*
 * Adds the samples of @from that pass @filter, which may be NULL. A new profile takes the type of
 * the first one merged into it; an unlike one is then refused, and nothing changes.
 *
 * Weights are absolute, so rates may differ; the period is then 0. The time span covers both.
 * Where samples are left out, the totals are counted again from those that stay. Losses belong to
 * no process, so they are kept whole.
 */
bool profile_merge(struct profile *into, const struct profile *from,
                   const struct profile_filter *filter, GError **error);
/* The same, for the samples at the given positions. */
bool profile_merge_samples(struct profile *into, const struct profile *from,
                           const uint32_t *samples, uint32_t count, GError **error);
