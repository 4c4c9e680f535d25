/*
 * The kernel's stack, by the quick cache. The kernel's own unwinder searches its ORC tables for
 * every frame, which costs more than all of a user stack.
 *
 * This takes only the common case: plain frames of the kernel's own text, that lead exactly to the
 * user's saved registers. For anything else (modules, interrupts, tracers) the kernel is asked. It
 * is also asked now and then as a check, and after one disagreement it is asked every time.
 */
#pragma once

#include "bpf/walker.h"
#include "bpf/x86_64/orc.h"

#define WARMED_KERNEL_FRAMES 16

struct kernel_walk {
    uint32_t depth;
    uint32_t completed; /* walks, so far */
    bool complete;
    uint64_t recent_keys[WARMED_KERNEL_FRAMES];
    struct orc_search search;
    uint64_t kernels_own[MAX_KERNEL_FRAMES];
};

/* With the same index as the walk's workspace. */
PER_CPU_ARRAY(kernel_walks, struct kernel_walk);

OUTLINED bool kernel_walk_next(struct kernel_walk *kernel, struct walk *walk)
{
    if (!kernel || !walk)
        return false;
    struct frame_regs *regs = &walk->source.kernel_regs;
    uint64_t offset = regs->runtime_pc - orc.text;
    if (offset >> 32)
        return false;
    uint64_t key = quick_key(frame_native(KERNEL_BINARY_ID, (uint32_t)offset), regs);
    quick_rule rule = quick_cache_get(walk_quick_cache(walk), key);
    if (!rule) {
        rule = orc_rule_for(&kernel->search, regs->runtime_pc, regs->interrupted);
        if (!rule)
            return false;
        quick_cache_put(walk_quick_cache(walk), key, rule);
    }

    uint64_t depth = at_most(kernel->depth++, MAX_KERNEL_FRAMES - 1);
    SAMPLE_SECTION(&walk->source.record, SECTION_KERNEL_PCS)[depth] = regs->runtime_pc;
    kernel->recent_keys[depth % WARMED_KERNEL_FRAMES] = key;
    if (rule != QUICK_OUTERMOST)
        return quick_step(rule, regs, &walk->source.stack);
    kernel->complete = regs->value[REG_SP] == walk->source.kernel_end_sp;
    return false;
}

struct kernel_loop {
    struct kernel_walk *kernel;
    struct walk *walk;
};

static long kernel_loop(uint32_t index __attribute__((unused)), struct kernel_loop *loop)
{
    return !kernel_walk_next(loop->kernel, loop->walk);
}

OUTLINED bool kernel_walk_agrees(struct kernel_walk *kernel, struct walk *walk, uint64_t bytes)
{
    if (!kernel || !walk)
        return false;
    const uint64_t *ours = SAMPLE_SECTION(&walk->source.record, SECTION_KERNEL_PCS);
    uint64_t difference = bytes ^ 8ULL * kernel->depth;
    for (uint64_t i = 0; i < MAX_KERNEL_FRAMES && i < kernel->depth; i++)
        difference |= ours[i] ^ kernel->kernels_own[i];
    if (difference)
        orc.text = 0;
    __sync_fetch_and_add(difference ? &shared.kernel_stacks_differed : &shared.kernel_stacks_agreed,
                         1);
    return !difference;
}

ALWAYS_INLINE struct kernel_walk *kernel_walk_of(const struct walk *walk)
{
    return bpf_map_lookup_elem(&kernel_walks, &(uint32_t){walk->source.workspace});
}

ALWAYS_INLINE bool kernel_has_orc(void)
{
    return bpf_core_type_exists(struct orc_entry);
}

/* Adds to the record the frames from walk->source.kernel_regs on. True if they are all. */
ALWAYS_INLINE bool walk_by_orc(struct walk *walk)
{
    struct kernel_walk *kernel = kernel_walk_of(walk);
    if (!kernel || !orc.text)
        return false;
#pragma unroll
    for (int i = 0; i < WARMED_KERNEL_FRAMES; i++)
        (void)*quick_set(walk_quick_cache(walk), kernel->recent_keys[i]);

    walk->source.kernel_regs.known = ALL_REGS;
    walk->source.kernel_regs.interrupted = true;
    kernel->depth = 0;
    kernel->complete = false;
    stack_reader_reset(&walk->source.stack, IN_KERNEL);
    bpf_loop(MAX_KERNEL_FRAMES, kernel_loop, &(struct kernel_loop){kernel, walk}, 0);
    walk->source.record.header.section_words[SECTION_KERNEL_PCS] = (uint16_t)kernel->depth;
    return kernel->complete;
}

/* Adds to the record the kernel frames that @event interrupted. False if the kernel must. */
ALWAYS_INLINE bool walk_kernel_stack(struct walk *walk, struct event_context *event,
                                     struct task_struct *task)
{
    struct frame_regs *regs = &walk->source.kernel_regs;
    regs->runtime_pc = event->regs.pc;
    regs->value[REG_SP] = event->regs.sp;
    regs->value[REG_FP] = event->regs.bp;
    walk->source.kernel_end_sp = (uint64_t)bpf_task_pt_regs(task);
    if ((task->flags & PF_KTHREAD) || !walk_by_orc(walk))
        return false;
    struct kernel_walk *kernel = kernel_walk_of(walk);
    if (!kernel || (kernel->completed++ & settings.kernel_check_mask))
        return true;
    long bytes = bpf_get_stack(event, kernel->kernels_own, sizeof(kernel->kernels_own), 0);
    return kernel_walk_agrees(kernel, walk, (uint64_t)bytes);
}

/* For a syscall program, once. */
ALWAYS_INLINE void kernel_stack_set_up(void)
{
    struct kernel_walk *kernel = bpf_map_lookup_elem(&kernel_walks, &(uint32_t){0});
    if (kernel)
        orc_locate(&kernel->search);
}
