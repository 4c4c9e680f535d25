/* What a uprobe does when it is hit. */
#pragma once

#include "bpf/sample.h"

ALWAYS_INLINE void probe_hit(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (in_scope(task))
        take_sample(context, task,
                    &(struct occasion){1, sample_time_ns(), THREAD_RUNNING, true, false, false});
}
