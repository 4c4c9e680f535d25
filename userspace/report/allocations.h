/* Heap profiles in reports. Every stack of ours ends in an allocator, so its caller is what counts.
 */
#pragma once

#include "profile/profile.h"

/* The mean bytes between the samples of a heap profile, ours or Go's; 0 for any other profile. */
int64_t heap_interval_of(const struct profile *profile);

/* Does the function only pass its caller's request on? A leaf may be an allocator's entry too. */
bool passes_allocation_on(const char *name, bool is_leaf);
