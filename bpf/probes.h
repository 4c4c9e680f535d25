/* What a uprobe does when it is hit. bpf/probe_roles.h explains the marks. */
#pragma once

#include "bpf/probe_roles.h"
#include "bpf/sample.h"

/* Not the thread: a goroutine can move to another between the jump and the entry. */
struct probe_mark {
    uint64_t tgid;
    uint64_t sp;
};

/* A mark lasts for one instruction. Those of threads that died at that moment age out. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct probe_mark);
    __type(value, uint8_t);
} probe_marks SEC(".maps");

ALWAYS_INLINE bool take_mark(const struct probe_mark *mark)
{
    /* Most hits find none, and a lookup takes no lock. */
    return bpf_map_lookup_elem(&probe_marks, mark) && bpf_map_delete_elem(&probe_marks, mark) == 0;
}

ALWAYS_INLINE void probe_hit(struct saved_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    /* Probes are attached and detached one by one, and are right only all together. */
    if (!in_scope(task) || !shared.start_ns || shared.stop_ns)
        return;

    uint64_t roles = bpf_get_attach_cookie(regs);
    if (roles & (PROBE_TAKES_MARK | PROBE_LEAVES_MARK)) {
        struct probe_mark mark = {(uint64_t)task->tgid, regs->sp};
        if (roles & PROBE_TAKES_MARK && take_mark(&mark))
            roles &= ~(uint64_t)PROBE_COUNTS;
        mark.sp -= roles >> PROBE_PUSH_SHIFT;
        if (roles & PROBE_LEAVES_MARK)
            bpf_map_update_elem(&probe_marks, &mark, &(uint8_t){0}, BPF_ANY);
    }
    if (roles & PROBE_COUNTS)
        take_sample(regs, task,
                    &(struct occasion){1, sample_time_ns(), true, NO_KERNEL_FRAMES, false});
}
