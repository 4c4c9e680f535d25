/* What the kernel side needs to know of x86-64. */
#pragma once

#include "bpf/kernel.h"
#include "tables/regs.h"
#include "tables/x86_64/code.h"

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

/* The DWARF numbers of rdi, rsi, rdx and rcx. */
#define ARGUMENT_REG(n) ((n) == 0 ? 5 : (n) == 1 ? 4 : (n) == 2 ? 1 : 2)
#define CALL_PUSHES_BYTES 8

ALWAYS_INLINE void arch_frame_regs(const struct saved_regs *saved, struct frame_regs *regs)
{
    uint64_t *value = regs->value;
    value[0] = saved->ax, value[1] = saved->dx, value[2] = saved->cx, value[3] = saved->bx;
    value[4] = saved->si, value[5] = saved->di, value[6] = saved->bp, value[7] = saved->sp;
    value[8] = saved->r8, value[9] = saved->r9, value[10] = saved->r10, value[11] = saved->r11;
    value[12] = saved->r12, value[13] = saved->r13, value[14] = saved->r14, value[15] = saved->r15;
    regs->runtime_pc = saved->pc;
}

/* For @condition as in a probe's cookie. An odd code is the opposite of the one before it. */
ALWAYS_INLINE bool arch_condition_holds(const struct saved_regs *saved, uint64_t condition)
{
    uint64_t flags = saved->flags;
    uint64_t carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
    uint64_t sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
    uint64_t even_codes = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                          parity << 5 | less << 6 | (less | zero) << 7;
    return !condition || ((even_codes >> (condition >> 1 & 7)) ^ condition) & 1;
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

/* @saved is in the kernel's memory. All zero in any other system call. */
ALWAYS_INLINE struct futex_call arch_futex_call(const struct saved_regs *saved)
{
    struct {
        uint64_t si, di, syscall_number;
    } call;
    bpf_probe_read_kernel(&call, sizeof(call), &saved->si);
    return call.syscall_number == 202 ? (struct futex_call){call.di, call.si}
                                      : (struct futex_call){0};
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

enum {
    ARCH_CALL_PUSHES_BYTES = 8,
    /* A return probe's trampoline: int3, or from 6.11 three pushes, a system call and a return. */
    ARCH_TRAMPOLINE_BYTES = 32,
    ARCH_TRAMPOLINE_PUSHES_BYTES = 24,
    ARCH_GO_G_REG = 14,
    ARCH_GO_G_STAYS_IN_REG = false, /* Go's assembly may use it */
    /* From the thread pointer, where the main program's thread-local variables are. */
    ARCH_FIRST_TLS_WORDS = 8,
    ARCH_FIRST_TLS_WORDS_AT = -8 * ARCH_FIRST_TLS_WORDS,
};

ALWAYS_INLINE bool arch_is_in_trap(const struct saved_regs *saved)
{
    return (int64_t)saved->syscall_number < 0;
}

/*
 * Early in a uprobe's trap the saved pc is past the breakpoint, not yet put back on it. Before an
 * aligned address, an int3 is the padding in front of a function.
 */
ALWAYS_INLINE bool arch_back_to_breakpoint(struct frame_regs *regs)
{
    uint8_t around[2];
    if (regs->runtime_pc % 16 == 0 ||
        bpf_probe_read_user(around, sizeof(around), (void *)(regs->runtime_pc - 1)) ||
        around[0] != 0xcc || around[1] == 0xcc)
        return false;
    regs->runtime_pc--;
    return true;
}

/* After the trampoline's system call, which has put the real address where its `ret` finds it. */
ALWAYS_INLINE bool arch_trampoline_return(const struct frame_regs *regs,
                                          struct diverted_return *found)
{
    uint32_t code;
    bpf_probe_read_user(&code, sizeof(code), (void *)regs->runtime_pc);
    /* pop %r11; pop %rcx; ret */
    uint64_t words = code == 0xc3595b41 ? 3 : (uint16_t)code == 0xc359 ? 2 : (uint8_t)code == 0xc3;
    found->caller_sp = regs->value[REG_SP] + 8 * words;
    uint64_t call;
    return words && !bpf_probe_read_user(&found->return_pc, 8, (void *)(found->caller_sp - 8)) &&
           !bpf_probe_read_user(&call, sizeof(call), (void *)(found->return_pc - 8)) &&
           (arch_ends_in_direct_call(call) || arch_ends_in_indirect_call(call));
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
