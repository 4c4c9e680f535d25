/*
 * Showing wakers. A wait keeps its waker apart from its own stack: the name in the label `waker`,
 * and any frames in the sample's `waker`. Reports know nothing of either.
 */
#pragma once

#include "profile/profile.h"

bool profile_has_wakers(const struct profile *profile);

/*
 * Continues each wait's stack with `[woken by NAME]` and then its waker's. No weight changes.
 * Choose the frames first (frame_choice.h).
 */
void profile_join_wakers(struct profile *profile);
