/* Why a filter selects nothing, and what the user could have asked for instead. */
#pragma once

#include "profile/merge.h"

/*
 * Fails if one of @filter's labels, taken alone, matches no sample, as a mistyped name does. The
 * error lists what there is. @whole names the profile in it: "the capture".
 */
bool filter_check_names(const struct profile *profile, const struct profile_filter *filter,
                        const char *whole, GError **error);
