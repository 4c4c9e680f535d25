/* Finds, by their names, the kernel frames that led to our BPF program. */
#pragma once

#include "profile/profile.h"
#include "stacks/walked_stack.h"

/* How many of the first @depth @locations they are. */
uint32_t own_frames_count(const struct profile *profile, enum own_frames own,
                          const uint32_t *locations, uint32_t depth);

enum wake_up_cause {
    CAUSE_NOT_JUDGED,
    CAUSE_UNKNOWN,
    CAUSE_INTERRUPT, /* which merely found the thread on its CPU */
    CAUSE_THREAD,
};

/* Whose doing a wake-up was, from the names of the kernel frames in the @stack that made it. */
enum wake_up_cause own_frames_wake_up_cause(const struct profile *profile, uint32_t stack);
