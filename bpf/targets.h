/*
 * The programs that tell userspace of the target's processes, so that it can give each its probes.
 * None of them walks a stack.
 */
#pragma once

#include "bpf/probe_records.h"
#include "bpf/tasks.h"

#define BINPRM_FLAGS_ENFORCE_NONDUMP 1

struct linux_binprm {
    unsigned secureexec : 1;
    unsigned interp_flags;
} __attribute__((preserve_access_index));

struct probe_state probing;

RING(target_notices);

ALWAYS_INLINE uint32_t process_id(struct task_struct *task)
{
    return settings.initial_pid_namespace ? (uint32_t)task->tgid : visible_pid(address_of(task));
}

ALWAYS_INLINE void notify_of_target(enum target_event event, struct task_struct *task)
{
    struct target_notice *notice = bpf_ringbuf_reserve(&target_notices, sizeof(*notice), 0);
    if (!notice) {
        probing.notices_lost = true;
        return;
    }
    notice->event = event;
    notice->pid = process_id(task);
    notice->parent_pid = process_id(bpf_get_current_task_btf());
    notice->time_ns = bpf_ktime_get_ns();
    notice->cpu_ns = task->signal->sum_sched_runtime + task->se.sum_exec_runtime;
    bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
}

SEC("tp_btf/task_newtask")
int on_target_fork(uint64_t *context)
{
    struct task_struct *child = (void *)context[0], *parent = bpf_get_current_task_btf();
    if (child->pid != child->tgid)
        return 0;
    /* on_new_task may not have run yet. */
    if (settings.scope == IN_PROCESSES ? in_scope(parent) : in_scope(child))
        notify_of_target(TARGET_FORKED, child);
    else if (settings.scope == IN_CGROUP && in_scope(parent))
        notify_of_target(TARGET_FORKED_OUT, parent);
    return 0;
}

/* Attached after on_exec, so it runs after. */
SEC("tp_btf/sched_process_exec")
int on_target_exec(uint64_t *context)
{
    struct task_struct *task = (void *)context[0];
    struct linux_binprm *program = (void *)context[2];
    if (!in_scope(task))
        return 0;
    /* The kernel ends a process's perf events if it may not dump core. */
    bool loses_events = BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
                        program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP;
    bool keeps_probes = (int)context[1] == task->pid && !loses_events;
    notify_of_target(keeps_probes ? TARGET_EXECED : TARGET_RETAKEN, task);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_target_exit(uint64_t *context)
{
    struct task_struct *task = (void *)context[0];
    if (task->signal->live.counter == 0 && in_scope(task))
        notify_of_target(TARGET_EXITED, task);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_target_move(uint64_t *context)
{
    struct task_struct *task = (void *)context[2];
    if (in_scope(task))
        notify_of_target(TARGET_FOUND, task);
    else if (settings.scope == IN_CGROUP && task->pid == task->tgid)
        notify_of_target(TARGET_LEFT, task);
    return 0;
}

/* Writes the PID of each of the target's processes. */
SEC("iter/task")
int list_targets(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && task->pid == task->tgid && task->signal->live.counter && in_scope(task))
        bpf_seq_write(context->meta->seq, &(uint32_t){process_id(task)}, sizeof(uint32_t));
    return 0;
}

SEC("iter/task_vma")
int find_outsiders(struct bpf_iter__task_vma *context)
{
    struct task_struct *task = context->task;
    struct vm_area_struct *vma = context->vma;
    if (task && vma && vma->vm_flags & VM_EXEC && !in_scope(task) &&
        (uint64_t)KERNEL_READ(vm_area_struct, address_of(vma), vm_file, f_inode) ==
            probing.sought_inode)
        probing.has_outsiders = true;
    return 0;
}
