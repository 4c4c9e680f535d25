/*
 * The BPF programs. Userspace loads only those that a recording needs.
 */
#include "bpf/cpu_clock.h"
#include "bpf/heap.h"
#include "bpf/probes.h"
#include "bpf/subsample.h"
#include "bpf/sweep.h"
#include "bpf/wakers.h"

/* The helpers that read memory are for GPL-compatible programs only. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

ALWAYS_INLINE void sample_event(struct event_context *event, struct task_struct *task,
                                uint64_t weight, uint64_t time_ns, bool interrupt)
{
    bool in_kernel = (int64_t)event->regs.pc < 0;
    bool saved =
        !in_kernel || arch_regs_are_saved(event, address_of((void *)bpf_task_pt_regs(task)));
    take_sample(event, task,
                &(struct occasion){weight, time_ns, saved,
                                   in_kernel ? FROM_REGISTERS : NO_KERNEL_FRAMES, interrupt});
}

/* The CPU clock and hardware counters. */
SEC("perf_event")
int on_sample(struct event_context *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    /* The context that the verifier shows us is a view of this structure. */
    uint64_t source = (uint64_t)KERNEL_READ(bpf_perf_event_data_kern, address_of(event), event);
    if ((settings.by_cpu_clock && !clock_tick(source, task)) || !in_scope(task))
        return 0;
    if (KERNEL_READ(perf_event, source, hw.interrupts) == THROTTLED_INTERRUPTS)
        __sync_fetch_and_add(&shared.throttled, 1);
    /* The verifier takes no load that might be from the context, or from elsewhere. */
    uint64_t events = opaque(event->sample_period);
    uint64_t start_ns = walk_start_ns();
    sample_event(event, task, settings.by_cpu_clock ? shared.period_ns : events, sample_time_ns(),
                 true);
    count_skipped_ticks(source, start_ns);
    return 0;
}

SEC("tp_btf/hrtimer_expire_exit")
int on_timer_exit(uint64_t *context)
{
    clock_timer_expired(address_of((void *)context[0]));
    return 0;
}

/* Software events, such as page faults, which call us each time. */
SEC("perf_event")
int on_each_event(struct event_context *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!in_scope(task))
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns();
    uint64_t scale = scale_for_rate(now_ns);
    if (is_chosen(scale))
        sample_event(event, task, scale, now_ns, false);
    return 0;
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!in_scope(task))
        return 1;
    uint64_t now_ns = bpf_ktime_get_ns();
    uint64_t scale = scale_for_rate(now_ns);
    if (is_chosen(scale))
        take_sample(context, task, &(struct occasion){scale, now_ns, true, FROM_TRACEPOINT, false});
    /* 0 would hide the event from every other perf user of this tracepoint. */
    return 1;
}

SEC("uprobe")
int on_probe(void *context)
{
    probe_hit(context);
    return 0;
}

SEC("uprobe")
int on_allocator(void *context)
{
    heap_hit(context);
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(uint64_t *context)
{
    bool preempted = context[0];
    waits_switch(context, (void *)context[1], preempted ? 0 : (unsigned)context[3],
                 (void *)context[2]);
    return 0;
}

/* Userspace chooses the tracepoint. */
SEC("tp_btf")
int on_doorbell(void *context __attribute__((unused)))
{
    waits_answer_doorbell();
    return 0;
}

/* Unlike sched_wakeup, this is always on the waker's CPU. */
SEC("tp_btf/sched_waking")
int on_waking(uint64_t *context)
{
    wakers_note(context, (void *)context[0]);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(uint64_t *context)
{
    waits_wake((void *)context[0]);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_first_wakeup(uint64_t *context)
{
    struct task_struct *task = (void *)context[0];
    if (is_timed(task))
        begin_wait((uint32_t)task->pid, 0, bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_waiter_exec(uint64_t *context)
{
    waits_exec((void *)context[0], (uint32_t)context[1]);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(uint64_t *context)
{
    struct cgroup *cgroup = (void *)context[0];
    if (cgroup->root->hierarchy_id == 0)
        waits_change_cgroup(address_of(cgroup), address_of((void *)context[2]), context[3]);
    return 0;
}

/* Writes a byte for each stack that it walks, so that its reader sets the pace. */
SEC("iter.s/task")
int sweep_waits(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && sweep_thread(task))
        bpf_seq_write(context->meta->seq, &(char){0}, 1);
    return 0;
}

/* Userspace runs it. A program of this type runs under RCU. */
SEC("raw_tp")
int sweep_hidden_waits(void *context __attribute__((unused)))
{
    return sweep_hidden_threads();
}

SEC("tp_btf/cgroup_rmdir")
int on_cgroup_removed(uint64_t *context)
{
    cgroup_removed((void *)context[0], (const char *)context[1]);
    return 0;
}

SEC("tp_btf/cgroup_mkdir")
int on_cgroup_created(uint64_t *context)
{
    cgroup_created((void *)context[0], (const char *)context[1]);
    return 0;
}

SEC("tp_btf/task_newtask")
int on_new_task(uint64_t *context)
{
    struct task_struct *child = (void *)context[0];
    if (child->pid == child->tgid)
        set_member((uint32_t)child->tgid, is_member((uint32_t)(bpf_get_current_pid_tgid() >> 32)));
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(void *context __attribute__((unused)))
{
    if (shared.awaited_pid && visible_pid(bpf_get_current_task()) == shared.awaited_pid) {
        shared.awaited_pid = 0;
        set_member((uint32_t)(bpf_get_current_pid_tgid() >> 32), true);
    }
    return 0;
}

/* Marks the target's present processes and reports their files. Paced as sweep_waits is. */
SEC("iter/task")
int scan_processes(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->pid != task->tgid)
        return 0;
    if (settings.scope == IN_PROCESSES && descends_from_target(address_of(task)))
        set_member((uint32_t)task->tgid, true);
    struct walk *walk = in_scope(task) ? workspace_claim() : NULL;
    if (!walk)
        return 0;
    uint32_t workspace = walk->source.workspace;
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (space && walk_prepare(walk, task)) {
        report_mappings(walk, space);
        bpf_seq_write(context->meta->seq, &(char){0}, 1);
    }
    workspace_release(walk);
    return 0;
}

SEC("syscall")
int set_up(void)
{
    kernel_stack_set_up();
    if (settings.by_cpu_clock && !settings.real_time)
        stand_ins_set_up();
    return 0;
}

/* Userspace runs one inspection at a time. */
static struct vma_search inspected;

/* Describes one of the caller's own mappings, and notes the caller's PID namespace. */
SEC("syscall")
int inspect(struct inspection *inspection)
{
    uint64_t task = bpf_get_current_task();
    const struct pid *pid = KERNEL_READ(task_struct, task, thread_pid);
    shared.pid_level = KERNEL_READ(pid, pid, level);
    shared.pid_namespace = (uint64_t)KERNEL_READ(upid, pid_number(pid), ns);

    uint64_t mm = (uint64_t)KERNEL_READ(task_struct, task, mm);
    if (!maple_find(&inspected, mm, inspection->address) ||
        vma_describe(&inspected, mm, 0) != STOP_NONE)
        return 1;
    const struct mapping *mapping = &inspected.mapping;
    inspection->runtime_start = mapping->runtime_start;
    inspection->runtime_end = mapping->runtime_end;
    inspection->file_offset = mapping->runtime_start - mapping->runtime_base;
    inspection->key = mapping->key;
    return 0;
}
