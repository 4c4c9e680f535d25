/* The kernel follows its own frame pointers on arm64, and no cache would be quicker. */
#pragma once

#include "bpf/walker.h"

ALWAYS_INLINE bool walk_kernel_stack(struct walk *walk __attribute__((unused)),
                                     struct event_context *event __attribute__((unused)),
                                     struct task_struct *task __attribute__((unused)))
{
    return false;
}

ALWAYS_INLINE void kernel_stack_set_up(void)
{
}
