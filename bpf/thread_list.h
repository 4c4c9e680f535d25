/*
 * The kernel's lists of processes and threads, by probe reads. Unlike a task iterator, they hold
 * the tasks of every PID namespace. They need a program that runs under RCU.
 */
#pragma once

#include "bpf/kernel.h"

/* The thread at @node of the list of @task's process, or 0 at the list's head. */
ALWAYS_INLINE uint64_t thread_at(uint64_t task, uint64_t node)
{
    uint64_t head = (uint64_t)KERNEL_READ(task_struct, task, signal) +
                    bpf_core_field_offset(struct signal_struct, thread_head);
    return node && node != head ? node - bpf_core_field_offset(struct task_struct, thread_node) : 0;
}

ALWAYS_INLINE uint64_t first_thread(uint64_t task)
{
    return thread_at(task, (uint64_t)KERNEL_READ(task_struct, task, signal, thread_head.next));
}

/* 0 after the last of its process. */
ALWAYS_INLINE uint64_t next_thread(uint64_t task)
{
    return thread_at(task, (uint64_t)KERNEL_READ(task_struct, task, thread_node.next));
}

/* The list of processes is a ring of their leaders. */
ALWAYS_INLINE uint64_t next_process(uint64_t leader)
{
    uint64_t node = (uint64_t)KERNEL_READ(task_struct, leader, tasks.next);
    return node ? node - bpf_core_field_offset(struct task_struct, tasks) : 0;
}
