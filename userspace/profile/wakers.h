/*
 * Showing wakers. A wait keeps its waker apart from its own stack: the name in the label `waker`,
 * and any frames in the sample's `waker`. Reports know nothing of either.
 */
#pragma once

#include "profile/profile.h"

/* The mapping of the frames that stand between a wait and its waker. */
#define WAKER_MARKER_PATH "[waker]"

bool profile_has_wakers(const struct profile *profile);

/*
 * Continues each wait's stack with `[woken by NAME]` and then its waker's. No weight changes.
 */
void profile_join_wakers(struct profile *profile);
