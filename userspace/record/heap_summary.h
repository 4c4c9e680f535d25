/* The part of the summary that is a heap profile's: what is still live, and who asked for it. */
#pragma once

#include "profile/profile.h"

/* A heap profile has no column of samples, by which the advice is weighed. This estimates one. */
void heap_summary_count_samples(struct profile *profile);

void heap_summary_print_totals(const struct profile *profile, FILE *stream);
void heap_summary_print_callers(const struct profile *profile, int columns, FILE *stream);
