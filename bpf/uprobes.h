/*
 * Undoes, for a walk, what the kernel does to a thread that meets a uprobe, whoever placed it.
 *
 * The probed instruction runs in a slot of a special page. A return probe replaces its function's
 * return address by that of a trampoline, in the page's first slot. The task's `utask` keeps the
 * real addresses.
 */
#pragma once

#include "bpf/arch.h"
#include "bpf/records.h"

/* x86-64's. arm64's slots are smaller, and so a pc in this many bytes is in the thread's own too.
 */
#define UPROBE_SLOT_BYTES 128

/* 0 unless the thread has met a uprobe. */
ALWAYS_INLINE uint64_t utask_of(uint64_t task)
{
    return bpf_core_field_exists(struct task_struct, utask)
               ? (uint64_t)KERNEL_READ(task_struct, task, utask)
               : 0;
}

/* The address that replaces return addresses, or 0. Most threads cost one load. */
ALWAYS_INLINE uint64_t uprobe_trampoline_pc(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->utask) || !task->utask)
        return 0;
    return KERNEL_READ(mm_struct, task->mm, uprobes_state.xol_area, vaddr);
}

/* The thread's newest pending return, or 0. */
ALWAYS_INLINE uint64_t first_diversion(uint64_t task)
{
    uint64_t utask = utask_of(task);
    return utask ? (uint64_t)KERNEL_READ(uprobe_task, utask, return_instances) : 0;
}

/* Reads the pending return at @instance, and gives the next. */
OUTLINED uint64_t read_diversion(uint64_t instance, struct diverted_return *diverted)
{
    if (!diverted || !bpf_core_field_exists(struct task_struct, utask))
        return 0;
    diverted->caller_sp = KERNEL_READ(return_instance, instance, stack) + ARCH_CALL_PUSHES_BYTES;
    diverted->return_pc = KERNEL_READ(return_instance, instance, orig_ret_vaddr);
    return (uint64_t)KERNEL_READ(return_instance, instance, next);
}

/* The real return address of the call that was made at @caller_sp, or 0. */
ALWAYS_INLINE uint64_t find_diversion(uint64_t task, uint64_t caller_sp)
{
    struct diverted_return diverted = {};
    uint64_t instance = first_diversion(task);
    for (int i = 0; instance && i < MAX_DIVERTED_RETURNS; i++) {
        instance = read_diversion(instance, &diverted);
        if (diverted.caller_sp == caller_sp)
            return diverted.return_pc;
    }
    return 0;
}

OUTLINED int list_diversions(uint64_t task, struct deferred_record *deferred)
{
    if (!deferred)
        return 0;
    uint64_t instance = first_diversion(task), count = 0;
    for (; instance && count < MAX_DIVERTED_RETURNS; count++)
        instance = read_diversion(instance, &deferred->diverted_returns[count]);
    deferred->diverted_count = (uint8_t)count;
    return 0;
}

/* The function has returned, so the leaf is its caller. */
ALWAYS_INLINE void leave_trampoline(uint64_t task, struct frame_regs *regs)
{
    struct diverted_return newest = {};
    read_diversion(first_diversion(task), &newest);
    if (newest.caller_sp - regs->value[REG_SP] > ARCH_TRAMPOLINE_PUSHES_BYTES &&
        !arch_trampoline_return(regs, &newest))
        return;
    regs->runtime_pc = newest.return_pc;
    regs->value[REG_SP] = newest.caller_sp;
}

/*
 * For the current task, whose trampoline is at @trampoline_pc: makes @regs those of its own code.
 * True if it moved the pc back over a breakpoint, whose instruction may have run already.
 */
OUTLINED bool uprobe_mend_leaf(uint64_t task, struct frame_regs *regs, uint64_t trampoline_pc,
                               bool trapped)
{
    uint64_t utask = utask_of(task);
    if (!regs || !utask)
        return false;
    uint64_t slot_pc = KERNEL_READ(uprobe_task, utask, xol_vaddr);
    if (slot_pc && regs->runtime_pc - slot_pc < UPROBE_SLOT_BYTES)
        regs->runtime_pc += KERNEL_READ(uprobe_task, utask, vaddr) - slot_pc;
    else if (trampoline_pc && regs->runtime_pc - trampoline_pc < ARCH_TRAMPOLINE_BYTES)
        leave_trampoline(task, regs);
    else
        return trapped && arch_back_to_breakpoint(regs);
    return false;
}
