/*
 * A saved difference: another program's profile with negative values, such as Go's
 * /debug/pprof/heap?seconds=N or the result of `pprof -diff_base`. A view takes no negative weight,
 * so such a profile is shown as a comparison of what fell with what rose.
 */
#pragma once

#include "profile/profile.h"

bool profile_is_difference(const struct profile *profile);

/*
 * Makes every weight and count positive, so no samples may be merged afterwards. Of @samples, which
 * holds positions, those that were negative are moved to the new array that is returned.
 */
GArray *profile_split_difference(struct profile *profile, GArray *samples);
