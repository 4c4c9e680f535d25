/* What the kernel side needs to know of arm64. */
#pragma once

#include "bpf/kernel.h"
#include "tables/regs.h"

/* The start of struct pt_regs. The last two fields are not ABI, but have not moved since 4.14. */
struct saved_regs {
    uint64_t x[31], sp, pc, pstate;
    uint64_t original_x0;
    int32_t syscall_number;
};

/* The layout of struct bpf_perf_event_data. */
struct event_context {
    struct {
        uint64_t x[31], sp, pc, pstate;
    } regs;
    uint64_t sample_period;
};

#define ARGUMENT_REG(n) (n)
#define CALL_PUSHES_BYTES 0

ALWAYS_INLINE void arch_frame_regs(const struct saved_regs *saved, struct frame_regs *regs)
{
    __builtin_memcpy(regs->value, saved->x, sizeof(saved->x));
    regs->value[REG_SP] = saved->sp;
    regs->runtime_pc = saved->pc;
}

/* No probe has a condition, since the kernel emulates a return instruction. */
ALWAYS_INLINE bool arch_condition_holds(const struct saved_regs *saved __attribute__((unused)),
                                        uint64_t condition __attribute__((unused)))
{
    return true;
}

ALWAYS_INLINE bool arch_is_32_bit(const struct saved_regs *saved)
{
    return saved->pstate & 0x10;
}

/* rt_sigreturn replaces the saved registers one by one. */
ALWAYS_INLINE bool arch_in_sigreturn(const struct saved_regs *saved)
{
    return saved->syscall_number == 139;
}

/* @saved is in the kernel's memory. All zero in any other system call. */
ALWAYS_INLINE struct futex_call arch_futex_call(const struct saved_regs *saved)
{
    struct futex_call call = {0};
    int32_t number;
    bpf_probe_read_kernel(&number, sizeof(number), &saved->syscall_number);
    if (number == 98) {
        bpf_probe_read_kernel(&call.address, sizeof(call.address), &saved->original_x0);
        bpf_probe_read_kernel(&call.operation, sizeof(call.operation), &saved->x[1]);
    }
    return call;
}

/* The kernel's entry code masks every interrupt until the user's registers are saved. */
ALWAYS_INLINE bool arch_regs_are_saved(const struct event_context *event __attribute__((unused)),
                                       uint64_t saved_at __attribute__((unused)))
{
    return true;
}

enum {
    ARCH_CALL_PUSHES_BYTES = 0,
    /* A return probe's trampoline is one breakpoint. */
    ARCH_TRAMPOLINE_BYTES = 4,
    ARCH_TRAMPOLINE_PUSHES_BYTES = 0,
    ARCH_GO_G_REG = 28,
    ARCH_GO_G_STAYS_IN_REG = true, /* even in Go's assembly */
    /* From the thread pointer, where the main program's thread-local variables are. */
    ARCH_FIRST_TLS_WORDS = 8,
    ARCH_FIRST_TLS_WORDS_AT = 16,
};

ALWAYS_INLINE bool arch_is_in_trap(const struct saved_regs *saved)
{
    return saved->syscall_number < 0;
}

/* A breakpoint's trap leaves the pc on it. */
ALWAYS_INLINE bool arch_back_to_breakpoint(struct frame_regs *regs __attribute__((unused)))
{
    return false;
}

ALWAYS_INLINE bool arch_trampoline_return(const struct frame_regs *regs __attribute__((unused)),
                                          struct diverted_return *found __attribute__((unused)))
{
    return false;
}

/* BPF has no other barrier before 6.15. */
ALWAYS_INLINE void arch_store_release(uint64_t *word, uint64_t value)
{
    __sync_lock_test_and_set(word, value);
}

/* The ASID and its generation: never the same for two address spaces. */
ALWAYS_INLINE uint64_t arch_address_space_id(struct mm_struct *mm)
{
    return (uint64_t)mm->context.id.counter;
}

/* Without its pointer authentication code. Kernel addresses have as many bits as the user's. */
ALWAYS_INLINE uint64_t arch_strip_kernel_pc(uint64_t pc, uint64_t user_mask)
{
    return pc | ~user_mask;
}

/* The kernel's registers in __schedule(), for a @task that is off its CPU. */
ALWAYS_INLINE void arch_switched_regs(uint64_t task, struct frame_regs *regs)
{
    /* It stopped one call further down, in __switch_to(), unless it has never run. */
    uint64_t fp = KERNEL_READ(task_struct, task, thread.cpu_context.fp), frame[2];
    bpf_probe_read_kernel(frame, sizeof(frame), (void *)fp);
    regs->value[REG_FP] = frame[0];
    regs->runtime_pc = frame[1] ?: KERNEL_READ(task_struct, task, thread.cpu_context.pc);
}

/* The kernel saves it only as a thread leaves its CPU. */
ALWAYS_INLINE uint64_t arch_thread_pointer(struct task_struct *task)
{
    return task->thread.uw.tp_value;
}
