/* Futexes: the kernel's part of nearly every lock, condition variable and semaphore. */
#pragma once

#include "bpf/walker.h"

#define FUTEX_PRIVATE_FLAG 128

ALWAYS_INLINE const struct saved_regs *user_regs(struct task_struct *task)
{
    return (const void *)bpf_task_pt_regs(task);
}

/* Its address is 0 unless @task is in the futex system call. */
ALWAYS_INLINE struct futex_call futex_call_of(struct task_struct *task)
{
    return task->mm ? arch_futex_call(user_regs(task)) : (struct futex_call){0};
}

/* A number for the futex at @address, which is the same in every process that shares it. */
OUTLINED uint64_t futex_identity(struct vma_search *search, uint64_t task, uint64_t address,
                                 uint64_t operation)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    if (!search)
        return 0;
    if (!(operation & FUTEX_PRIVATE_FLAG) &&
        maple_find(search, (uint64_t)KERNEL_READ(task_struct, task, mm), address) &&
        KERNEL_READ(vm_area_struct, search->entry, vm_flags) & VM_SHARED)
        return (uint64_t)KERNEL_READ(vm_area_struct, search->entry, vm_file, f_inode) * odd +
               (KERNEL_READ(vm_area_struct, search->entry, vm_pgoff) << settings.page_shift) +
               (address - search->first);
    return (uint64_t)KERNEL_READ(task_struct, task, tgid) * odd + address;
}

/* For the record of a wait, whose state is set. */
ALWAYS_INLINE void add_lock(struct walk *walk, struct task_struct *task)
{
    struct sample_header *header = &walk->source.record.header;
    if (settings.continuous || header->state != THREAD_ASLEEP)
        return;
    struct futex_call call = futex_call_of(task);
    if (call.address)
        header->lock =
            futex_identity(&walk->source.search, address_of(task), call.address, call.operation);
}
