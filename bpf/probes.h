/* What a probe that counts calls does. bpf/probe_roles.h explains the marks. */
#pragma once

#include "bpf/probe_hit.h"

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
    union probe_cookie cookie = {.word = bpf_get_attach_cookie(regs)};
    if (!probe_admits(cookie, task))
        return;

    bool counts = cookie.roles & PROBE_COUNTS;
    if (cookie.roles & (PROBE_TAKES_MARK | PROBE_LEAVES_MARK)) {
        struct probe_mark mark = {(uint64_t)task->tgid, regs->sp};
        if (cookie.roles & PROBE_TAKES_MARK && take_mark(&mark))
            counts = false;
        mark.sp -= cookie.pushed_bytes;
        if (cookie.roles & PROBE_LEAVES_MARK)
            bpf_map_update_elem(&probe_marks, &mark, &(uint8_t){0}, BPF_ANY);
    }
    if (counts)
        probe_sample(regs, cookie, 1, 0);
}
