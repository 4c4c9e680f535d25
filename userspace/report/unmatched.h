/* Why a filter or a grouping finds nothing, and what the user could have asked for instead. */
#pragma once

#include "profile/filter.h"
#include "report/groups.h"

/*
 * Fails if one of @filter's labels, taken alone, matches no sample, as a mistyped name does. The
 * error lists what there is. @whole names the profile in it: "the capture".
 */
bool filter_check_names(const struct profile *profile, const struct profile_filter *filter,
                        const char *whole, GError **error);

/*
 * Fails unless a side has the label *@by. The error lists the keys that there are. A known key may
 * be in any letter case, and is then corrected.
 */
bool grouping_check(const char **by, const struct selection sides[SIDE_COUNT], GError **error);
