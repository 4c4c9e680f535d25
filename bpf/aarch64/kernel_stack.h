/* The kernel follows its own frame pointers on arm64, and no cache would be quicker. */
#pragma once

#include "bpf/walker.h"

/* Only so that userspace sees the same maps on both architectures. */
PER_CPU_ARRAY(kernel_walks, uint64_t);

ALWAYS_INLINE bool kernel_has_orc(void)
{
    return false;
}

ALWAYS_INLINE bool walk_by_orc(struct walk *walk __attribute__((unused)))
{
    return false;
}

ALWAYS_INLINE bool walk_kernel_stack(struct walk *walk __attribute__((unused)),
                                     struct event_context *event __attribute__((unused)),
                                     struct task_struct *task __attribute__((unused)))
{
    return false;
}

ALWAYS_INLINE void kernel_stack_set_up(void)
{
}
