/* Finds, by their names, the kernel frames that led to our BPF program. */
#pragma once

#include "profile/profile.h"
#include "stacks/walked_stack.h"

/* How many of the first @depth @locations they are. */
uint32_t own_frames_count(const struct profile *profile, enum own_frames own,
                          const uint32_t *locations, uint32_t depth);
