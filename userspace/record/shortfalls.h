/* What keeps a profile from being whole and named, and what the user can do about each thing. */
#pragma once

#include "profile/profile.h"

/* Both hold untrusted names. */
struct shortfall {
    char *cause;
    char *remedy; /* "" where nothing can be done */
};

/* An array of struct shortfall that owns their text. Only the largest few of each kind are in it.
 */
GArray *shortfalls_find(const struct profile *profile, bool is_imported);
/* Adds the binaries that lack names. */
void shortfalls_add_unnamed(const struct profile *profile, GArray *shortfalls);
