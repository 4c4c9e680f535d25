/* The subject of a listing: one function, and each place where the chosen samples are in it. */
#pragma once

#include "profile/profile.h"

/* One of a stack's frames that is in the function. */
struct visit {
    uint32_t sample;   /* its number among the chosen ones */
    uint32_t location; /* in the profile, as is the line */
    uint32_t line;
    bool is_leaf; /* the location has the sample's self time, as in a report */
    bool is_self; /* and so does this line, not one that is inlined at it */
    int64_t weight;
};

struct subject {
    const struct profile *profile;
    char *name; /* printable */
    GArray *visits;
    int64_t self, total, whole; /* the last is of all the chosen samples */
};

/*
 * Finds the function that a user means by @typed: its whole name, else its name without scopes,
 * parameters or file, else any part of it. Fails if there is none, or more than one.
 */
struct subject *subject_find(const struct profile *profile, const GArray *samples,
                             const char *typed, GError **error);
void subject_free(struct subject *subject);
AUTOPTR_DEFINE(subject, subject_free)
