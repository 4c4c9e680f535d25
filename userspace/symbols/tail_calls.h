/*
 * The frames that tail calls take out of wakers' stacks.
 *
 * A function that ends by releasing a lock jumps to the library that does it, so the very function
 * that held the lock has no frame. But its caller's instruction still names it. Where a direct call
 * went to a function of the caller's own binary, and the next frame is in another binary, that
 * function was entered and has not returned.
 */
#pragma once

#include "profile/profile.h"
#include "symbols/options.h"

/* symbolize_profile(), for a profile that still has its binaries. It puts those frames back. */
void symbolize_with_tail_calls(struct profile *profile, const struct symbolize_options *options);
