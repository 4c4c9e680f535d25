/*
 * CPUs that have no clock of ours (see userspace/sampler/left_out_cpus.h).
 *
 * When a thread of the target comes to one, userspace is woken to start a clock there, and on every
 * other CPU that the thread may use. The time that the target runs there until then is added up.
 */
#pragma once

#include "bpf/tasks.h"
#include "bpf/thread_list.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, uint32_t);
    __type(value, struct cpu_watch);
} cpu_watches SEC(".maps");

/* NULL if the CPU has a clock. */
ALWAYS_INLINE struct cpu_watch *left_out_cpu(uint32_t cpu)
{
    struct cpu_watch *watch = bpf_map_lookup_elem(&cpu_watches, &cpu);
    return watch && watch->is_left_out ? watch : NULL;
}

ALWAYS_INLINE bool this_cpu_is_left_out(void)
{
    return settings.leaves_cpus_out && left_out_cpu(bpf_get_smp_processor_id());
}

/* If the ring is full, userspace sees the wish at its next tick. */
ALWAYS_INLINE void want_cpu(struct cpu_watch *watch)
{
    if (watch->is_wanted)
        return;
    watch->is_wanted = true;
    bpf_ringbuf_output(&samples, &(uint64_t){RECORD_CPU_WANTED}, 8, BPF_RB_FORCE_WAKEUP);
}

static long want_allowed_cpu_loop(uint32_t cpu, const uint64_t *mask)
{
    struct cpu_watch *watch = bpf_map_lookup_elem(&cpu_watches, &cpu);
    uint8_t bits = 0;
    if (watch && watch->is_left_out)
        bpf_probe_read_kernel(&bits, 1, (const void *)(*mask + cpu / 8));
    if (watch && bits >> cpu % 8 & 1)
        want_cpu(watch);
    return !watch;
}

ALWAYS_INLINE void want_allowed_cpus(uint64_t task)
{
    uint64_t mask = task + bpf_core_field_offset(struct task_struct, cpus_mask);
    bpf_loop(MOST_CPUS, want_allowed_cpu_loop, &mask, 0);
}

/* This CPU goes from one thread to @next. */
ALWAYS_INLINE void left_out_cpus_switch(struct task_struct *next)
{
    struct cpu_watch *watch = left_out_cpu(bpf_get_smp_processor_id());
    if (!watch)
        return;
    bool arrives = in_scope(next);
    if (!arrives && !watch->since_ns)
        return;
    uint64_t now_ns = bpf_ktime_get_ns();
    uint64_t since_ns = __sync_lock_test_and_set(&watch->since_ns, arrives ? now_ns : 0);
    if (since_ns && since_ns < now_ns)
        __sync_fetch_and_add(&watch->unsampled_ns, now_ns - since_ns);
    if (arrives && !watch->is_wanted) {
        want_allowed_cpus(address_of(next));
        want_cpu(watch);
    }
}

/* A thread that joins a cgroup may be running already, and then passes no switch. */
static long joined_thread_loop(uint32_t index __attribute__((unused)), uint64_t *thread)
{
    const struct task_struct *task = (const void *)*thread;
    struct cpu_watch *watch = left_out_cpu((uint32_t)BPF_CORE_READ(task, wake_cpu));
    if (watch && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu)) {
        __sync_val_compare_and_swap(&watch->since_ns, 0, bpf_ktime_get_ns());
        want_cpu(watch);
    }
    *thread = next_thread(*thread);
    return !*thread;
}

/* @task, or its whole process, has joined the target's cgroup. */
ALWAYS_INLINE void left_out_cpus_join(uint64_t task, bool whole_process)
{
    uint64_t thread = whole_process ? first_thread(task) : task;
    want_allowed_cpus(task);
    bpf_loop(whole_process ? MAX_PIDS : 1, joined_thread_loop, &thread, 0);
}

SEC("tp_btf/sched_switch")
int on_left_out_switch(uint64_t *context)
{
    left_out_cpus_switch((struct task_struct *)context[2]);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_left_out_join(uint64_t *context)
{
    struct task_struct *task = (void *)context[2];
    if (in_scope(task))
        left_out_cpus_join(address_of(task), (uint8_t)context[3]);
    return 0;
}

SEC("iter/task")
int find_allowed_cpus(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && in_scope(task))
        want_allowed_cpus(address_of(task));
    return 0;
}
