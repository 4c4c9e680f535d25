/* What every hit of a uprobe begins and ends with. */
#pragma once

#include "bpf/sample.h"
#include "bpf/targets.h"

PER_CPU_ARRAY(probe_tallies, struct probe_tally);

ALWAYS_INLINE struct probe_tally *probe_tally(void)
{
    return bpf_map_lookup_elem(&probe_tallies, &(uint32_t){0});
}

/* Is this hit one to act on? */
ALWAYS_INLINE bool probe_admits(union probe_cookie cookie, struct task_struct *task)
{
    if (!in_scope(task)) {
        if (cookie.phase == PHASE_FILE_WIDE && !probing.strayed) {
            probing.strayed = true;
            notify_of_target(TARGET_STRAYED, task);
        }
        return false;
    }
    /* Probes are attached and detached one by one, and are right only all together. */
    if (!shared.start_ns || shared.stop_ns || (cookie.phase && cookie.phase != probing.phase))
        return false;
    /* The kernel goes by address space, which a child of vfork shares with its parent. */
    if (cookie.pid && cookie.pid != process_id(task))
        return false;
    struct probe_tally *tally = probe_tally();
    if (tally && cookie.trap < TRAP_KIND_COUNT)
        tally->hits[at_most(cookie.trap, TRAP_KIND_COUNT - 1)]++;
    return true;
}

/* Samples the call as if the probe were at the function's entry. */
ALWAYS_INLINE void probe_sample(void *context, union probe_cookie cookie, uint64_t weight,
                                uint64_t allocation)
{
    uint64_t start_ns = bpf_ktime_get_ns();
    sample_call(context, bpf_get_current_task_btf(),
                &(struct occasion){.weight = weight, .time_ns = start_ns, .user_stack = true},
                (struct probed_call){allocation, cookie.past_entry_bytes});
    struct probe_tally *tally = probe_tally();
    if (tally)
        tally->walks_ns += bpf_ktime_get_ns() - start_ns;
}
