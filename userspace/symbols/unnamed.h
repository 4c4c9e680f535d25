/* What a profile still has no names for, so that the user knows which debug files to bring. */
#pragma once

#include "profile/profile.h"

struct unnamed_binary {
    const char *path; /* these two belong to the profile */
    const char *build_id;
    double sample_share; /* of the samples, from 0 to 1, that have an unnamed frame in it */
};

/* struct unnamed_binary: the native binaries with unnamed frames, largest share first. */
GArray *unnamed_list(const struct profile *profile);

/* Is the function that holds @location, as opposed to those inlined there, named? */
bool location_is_named(const struct profile *profile, const struct profile_location *location);
