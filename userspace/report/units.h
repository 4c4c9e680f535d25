/* Weights in words. A profile measures time, bytes or a count of events. */
#pragma once

#include "report/view.h"

struct quantity {
    char text[32];
};

/* Nanoseconds in one of the profile's unit, or 0 if that is no time. */
int64_t unit_nanoseconds(const struct profile *profile);
int64_t nanoseconds_in(const char *unit);
bool unit_is_bytes(const struct profile *profile);

/* One word, such as "1.25s", "340ms" or "12.5MiB". A count is exact. */
struct quantity quantity_of(const struct profile *profile, int64_t weight);
/* The same with its sign. */
struct quantity quantity_of_change(const struct profile *profile, int64_t change);

/* One printable line: what a side of the view measures, how much of it, and how well. */
char *describe_side(const struct view *view, enum side which);
/* "1.25s (12.5%)", or when comparing "1.25s (12.5%) → 340ms (4.1%): -910ms". */
char *describe_tally(const struct view *view, const struct tally *tally);
