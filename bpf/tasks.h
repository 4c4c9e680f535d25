/*
 * Tasks: which are in the target, and what a sample is labelled with.
 *
 * The only state for a process is one bit, kept when the target is a set of processes. Every new
 * process takes its parent's bit, so a reused PID never inherits an old one.
 */
#pragma once

#include "bpf/maps.h"

#define MAX_ANCESTORS 64

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, uint64_t);
} members SEC(".maps"); /* a bit for each TGID of the initial PID namespace */

/* The struct upid for the level of the profiler's PID namespace. */
ALWAYS_INLINE uint64_t pid_number(const struct pid *pid)
{
    return (uint64_t)pid + bpf_core_field_offset(struct pid, numbers) +
           (uint64_t)shared.pid_level * bpf_core_type_size(struct upid);
}

/* The task's ID in the profiler's PID namespace, or 0 if it has none there. */
OUTLINED uint32_t visible_tid(uint64_t task)
{
    if (settings.initial_pid_namespace)
        return (uint32_t)KERNEL_READ(task_struct, task, pid);
    const struct pid *pid = KERNEL_READ(task_struct, task, thread_pid);
    if (KERNEL_READ(pid, pid, level) < shared.pid_level)
        return 0;
    uint64_t number = pid_number(pid);
    if ((uint64_t)KERNEL_READ(upid, number, ns) != shared.pid_namespace)
        return 0;
    return (uint32_t)KERNEL_READ(upid, number, nr);
}

ALWAYS_INLINE uint32_t visible_pid(uint64_t task)
{
    return visible_tid((uint64_t)KERNEL_READ(task_struct, task, group_leader));
}

ALWAYS_INLINE bool is_member(uint32_t tgid)
{
    uint32_t index = tgid / 64;
    const uint64_t *bits = bpf_map_lookup_elem(&members, &index);
    return bits && (*bits >> (tgid % 64) & 1);
}

ALWAYS_INLINE void set_member(uint32_t tgid, bool member)
{
    uint32_t index = tgid / 64;
    uint64_t *bits = bpf_map_lookup_elem(&members, &index);
    if (bits && member)
        __sync_fetch_and_or(bits, 1ULL << (tgid % 64));
    else if (bits)
        __sync_fetch_and_and(bits, ~(1ULL << (tgid % 64)));
}

OUTLINED bool is_under_target_cgroup(uint64_t cgroup)
{
    /* A cgroup starts with its `self` state, whose parent is the parent cgroup's. */
    for (int level = 0; cgroup && level < MAX_ANCESTORS; level++) {
        if (KERNEL_READ(cgroup, cgroup, kn, id) == shared.cgroup_id)
            return true;
        cgroup = (uint64_t)KERNEL_READ(cgroup, cgroup, self.parent);
    }
    return false;
}

ALWAYS_INLINE bool in_scope(struct task_struct *task)
{
    if (task->pid == 0) /* idle */
        return false;
    if (settings.scope == IN_PROCESSES)
        return is_member((uint32_t)task->tgid);
    if (settings.scope != IN_CGROUP)
        return true;
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    return cgroup->kn->id == shared.cgroup_id || is_under_target_cgroup(address_of(cgroup));
}

static long match_target(uint32_t index, uint32_t *pid)
{
    if (shared.targets[index % MAX_TARGETS] != *pid)
        return 0;
    *pid = 0;
    return 1;
}

/* Is the task, or one of its ancestors, among shared.targets? */
OUTLINED bool descends_from_target(uint64_t task)
{
    for (int level = 0; level < MAX_ANCESTORS; level++) {
        uint32_t pid = visible_pid(task);
        if (!pid)
            return false;
        bpf_loop(shared.target_count, match_target, &pid, 0);
        if (!pid)
            return true;
        task = (uint64_t)KERNEL_READ(task_struct, task, real_parent);
    }
    return false;
}

/*
 * Kernel threads, io_uring and vhost workers and exiting tasks have no user stack. Inside execve
 * the old registers meet the new address space.
 */
ALWAYS_INLINE bool has_user_stack(struct task_struct *task)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a field has 1, 2, 4 or 8 bytes */
    bool in_execve = BPF_CORE_READ_BITFIELD(task, in_execve);
    return task->mm && !(task->flags & PF_NO_USER_STACK) && !in_execve;
}

/* Changes whenever the task gets or leaves a CPU. */
ALWAYS_INLINE uint64_t task_switches(struct task_struct *task)
{
    return 2 * (task->nvcsw + task->nivcsw) + BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

ALWAYS_INLINE void copy_name(char *name, struct task_struct *task)
{
    __builtin_memcpy(__builtin_assume_aligned(name, 8), __builtin_assume_aligned(task->comm, 8),
                     NAME_BYTES);
}

ALWAYS_INLINE void label_sample(struct sample_header *header, struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;
    if (settings.initial_pid_namespace) {
        header->pid = (uint32_t)task->tgid;
        header->tid = (uint32_t)task->pid;
    } else {
        header->pid = visible_tid(address_of(leader));
        header->tid = visible_tid(address_of(task));
    }
    copy_name(header->thread, task);
    copy_name(header->process, leader);
}
