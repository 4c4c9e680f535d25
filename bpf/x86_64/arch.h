/* What the kernel side needs to know of x86-64. */
#pragma once

#include "bpf/kernel.h"
#include "tables/regs.h"

/* The layout of struct pt_regs, which is ABI. */
struct saved_regs {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    uint64_t syscall_number, pc, cs, flags, sp, ss;
};

/* The layout of struct bpf_perf_event_data. */
struct event_context {
    struct saved_regs regs;
    uint64_t sample_period;
};

ALWAYS_INLINE void arch_frame_regs(const struct saved_regs *saved, struct frame_regs *regs)
{
    uint64_t *value = regs->value;
    value[0] = saved->ax, value[1] = saved->dx, value[2] = saved->cx, value[3] = saved->bx;
    value[4] = saved->si, value[5] = saved->di, value[6] = saved->bp, value[7] = saved->sp;
    value[8] = saved->r8, value[9] = saved->r9, value[10] = saved->r10, value[11] = saved->r11;
    value[12] = saved->r12, value[13] = saved->r13, value[14] = saved->r14, value[15] = saved->r15;
    regs->runtime_pc = saved->pc;
}

ALWAYS_INLINE bool arch_is_32_bit(const struct saved_regs *saved)
{
    return (uint16_t)saved->cs == 0x23;
}

/* rt_sigreturn replaces the saved registers one by one. */
ALWAYS_INLINE bool arch_in_sigreturn(const struct saved_regs *saved)
{
    return saved->syscall_number == 15;
}

/*
 * An NMI can land in the kernel's entry code before the user's registers are saved, or after they
 * are restored. Past that code, the kernel's stack pointer is below them.
 */
ALWAYS_INLINE bool arch_regs_are_saved(const struct event_context *event, uint64_t saved_at)
{
    const uint64_t interrupts_enabled = 0x200;
    const uint64_t largest_stack_bytes = 64 << 10;
    return (event->regs.flags & interrupts_enabled) ||
           saved_at - event->regs.sp <= largest_stack_bytes;
}

/* Early in a uprobe's trap the saved pc is past the breakpoint, not yet put back on it. */
ALWAYS_INLINE bool arch_past_breakpoint(struct task_struct *task, const struct saved_regs *saved)
{
    if ((int64_t)saved->syscall_number >= 0 || !bpf_core_field_exists(task->utask) || !task->utask)
        return false;
    uint8_t before;
    return !bpf_probe_read_user(&before, 1, (void *)(saved->pc - 1)) && before == 0xcc;
}

/* Other CPUs see stores in order. An atomic one would wait for the cache misses of those before. */
ALWAYS_INLINE void arch_store_release(uint64_t *word, uint64_t value)
{
    *(volatile uint64_t *)word = value;
}

/* Never the same for two address spaces. */
ALWAYS_INLINE uint64_t arch_address_space_id(struct mm_struct *mm)
{
    return mm->context.ctx_id;
}

/* The kernel's registers in __schedule(), for a @task that is off its CPU. */
ALWAYS_INLINE void arch_switched_regs(uint64_t task, struct frame_regs *regs)
{
    uint64_t frame = KERNEL_READ(task_struct, task, thread.sp);
    regs->runtime_pc = KERNEL_READ(inactive_task_frame, frame, ret_addr);
    regs->value[REG_SP] = frame + bpf_core_type_size(struct inactive_task_frame);
    regs->value[REG_FP] = KERNEL_READ(inactive_task_frame, frame, bp);
}

ALWAYS_INLINE uint64_t arch_strip_kernel_pc(uint64_t pc, uint64_t user_mask __attribute__((unused)))
{
    return pc;
}

ALWAYS_INLINE uint64_t arch_thread_pointer(struct task_struct *task)
{
    return task->thread.fsbase;
}
