/*
 * The BPF programs. Userspace loads only those that a recording needs.
 */
#include "bpf/probes.h"
#include "bpf/waits.h"

/* The helpers that read memory are for GPL-compatible programs only. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

ALWAYS_INLINE void sample_event(struct event_context *event, struct task_struct *task,
                                uint64_t weight, uint64_t time_ns, bool interrupt)
{
    bool in_kernel = (int64_t)event->regs.pc < 0;
    bool saved =
        !in_kernel || arch_regs_are_saved(event, address_of((void *)bpf_task_pt_regs(task)));
    take_sample(event, task,
                &(struct occasion){weight, time_ns, THREAD_RUNNING, saved, in_kernel, interrupt});
}

/* The CPU clock and hardware counters. */
SEC("perf_event")
int on_sample(struct event_context *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (in_scope(task))
        sample_event(event, task, event->sample_period, sample_time_ns(), true);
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
        take_sample(context, task,
                    &(struct occasion){scale, now_ns, THREAD_RUNNING, true, true, false});
    /* 0 would hide the event from every other perf user of this tracepoint. */
    return 1;
}

SEC("uprobe")
int on_probe(void *context)
{
    probe_hit(context);
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(uint64_t *context)
{
    bool preempted = context[0];
    struct task_struct *previous = (void *)context[1], *next = (void *)context[2];
    unsigned state = (unsigned)context[3];
    if (shared.closing_waits)
        return 0;
    if (state & TASK_DEAD)
        end_all_waits((uint32_t)previous->pid, 0);
    bool leaving = !(state & TASK_DEAD) && in_scope(previous);
    /* A thread can leave a cgroup as it waits, so its wait must end wherever it is. */
    struct wait *wait = settings.scope == IN_CGROUP || in_scope(next) ? find_wait(next) : NULL;
    if (!leaving && !wait)
        return 0;

    uint64_t now_ns = bpf_ktime_get_ns();
    if (wait)
        end_wait(wait, shared.stop_ns ?: now_ns);
    if (leaving)
        begin_wait(context, previous, waiting_state(preempted ? 0 : state), now_ns);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(uint64_t *context)
{
    struct task_struct *task = (void *)context[0];
    struct wait *wait = in_scope(task) ? find_wait(task) : NULL;
    if (wait && wait->start_ns && wait->walked && !wait->woken_ns)
        wait->woken_ns = bpf_ktime_get_ns();
    return 0;
}

/* Writes a byte for each stack that it sends, so that its reader sets the pace. */
SEC("iter.s/task")
int sweep_waits(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !in_scope(task))
        return 0;
    if (shared.closing_waits)
        end_all_waits((uint32_t)task->pid, shared.stop_ns);
    else if (sweep_wait(task, context->meta->session_id + 1))
        bpf_seq_write(context->meta->seq, &(char){0}, 1);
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
        list_mappings(walk, space);
        bpf_seq_write(context->meta->seq, &(char){0}, 1);
    }
    workspace_release(walk);
    return 0;
}

SEC("syscall")
int set_up_kernel_stack(void)
{
    kernel_stack_set_up();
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
