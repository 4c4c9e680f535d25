/*
 * Copying samples from one profile into another: to add profiles up, select from one or split it.
 *
 * Only what the copied samples use is copied, and equal stacks merge, so memory follows the
 * distinct stacks however many profiles go in. Name the locations first: the copy holds no
 * binaries.
 */
#pragma once

#include "profile/filter.h"

/* Fails unless the weights of both measure the same thing in the same unit. */
bool profile_check_alike(const struct profile *a, const struct profile *b, GError **error);

/*
 * Adds the samples of @from that pass @filter, which may be NULL. A new profile takes the columns
 * of the first one merged into it; an unlike one is then refused, and nothing changes.
 *
 * Weights are absolute, so rates may differ; the period is then 0. The time span covers both.
 * Where samples are left out, the totals are counted again from those that stay. Losses belong to
 * no process, so they are kept whole.
 */
bool profile_merge(struct profile *into, const struct profile *from,
                   const struct profile_filter *filter, GError **error);
/* The same, for the samples at the given positions. It leaves out the origin, as uploads do. */
bool profile_merge_samples(struct profile *into, const struct profile *from,
                           const uint32_t *samples, uint32_t count, GError **error);

/* The totals of just the samples at these positions, with all of @profile's losses. */
struct profile_totals profile_count_totals(const struct profile *profile, const uint32_t *samples,
                                           uint32_t count);
