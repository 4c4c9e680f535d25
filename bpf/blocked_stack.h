/*
 * The kernel stack of a thread that is off its CPU.
 *
 * The kernel's own unwinder leaves out the scheduler's functions, which are the ones that tell what
 * a thread waits for. So we walk from where the thread was switched out, and if that does not reach
 * the end, the kernel supplies the rest.
 */
#pragma once

#include "bpf/kernel_stack.h"

/* Deeper than the scheduler's own functions ever go. */
#define MAX_SCHEDULER_FRAMES 16

static long frame_chain_loop(uint32_t index __attribute__((unused)), struct walk **context)
{
    struct walk *walk = *context;
    struct sample_record *record = &walk->source.record;
    struct frame_regs *regs = &walk->source.kernel_regs;
    uint64_t frame[2], fp = regs->value[REG_FP];
    SAMPLE_SECTION(record, SECTION_KERNEL_PCS)
    [at_most(record->header.section_words[SECTION_KERNEL_PCS]++, MAX_KERNEL_FRAMES - 1)] =
        arch_strip_kernel_pc(regs->runtime_pc, settings.address_mask);
    /* This bit tells a kernel address from a user's, even one that is signed. */
    if (bpf_probe_read_kernel(frame, sizeof(frame), (void *)fp) || !(frame[1] >> 55 & 1))
        return 1;
    regs->value[REG_FP] = frame[0];
    regs->runtime_pc = frame[1];
    return 0;
}

/* Adds what frames it can to the record. True if they are surely all. */
OUTLINED bool walk_from_switch(struct walk *walk, uint64_t task)
{
    if (!walk)
        return false;
    walk->source.record.header.section_words[SECTION_KERNEL_PCS] = 0;
    arch_switched_regs(task, &walk->source.kernel_regs);
    if (kernel_has_orc())
        return walk_by_orc(walk);
    bpf_loop(MAX_KERNEL_FRAMES, frame_chain_loop, &walk, 0);
    return false;
}

/* The kernel's own frames are in the stack window. Puts them after ours, where the two meet. */
OUTLINED int join_kernel_frames(struct walk *walk, uint64_t bytes)
{
    if (!walk || (int64_t)bytes <= 0)
        return 0;
    struct sample_record *record = &walk->source.record;
    const uint64_t *theirs = (const uint64_t *)walk->source.stack.window;
    uint64_t *ours = SAMPLE_SECTION(record, SECTION_KERNEL_PCS), kept = 0;
    while (kept < MAX_SCHEDULER_FRAMES && ours[kept] != theirs[0])
        kept++;
    if (kept == MAX_SCHEDULER_FRAMES || kept >= record->header.section_words[SECTION_KERNEL_PCS])
        kept = 0;
    bytes = at_most(bytes, 8 * (MAX_KERNEL_FRAMES - MAX_SCHEDULER_FRAMES));
    bpf_probe_read_kernel(ours + at_most(kept, MAX_SCHEDULER_FRAMES), (uint32_t)bytes, theirs);
    record->header.section_words[SECTION_KERNEL_PCS] = (uint16_t)(kept + bytes / 8);
    return 0;
}

/* Adds @task's kernel frames to the record, after any user frames. */
ALWAYS_INLINE void walk_blocked_kernel_stack(struct walk *walk, struct task_struct *task)
{
    walk->source.kernel_end_sp = (uint64_t)bpf_task_pt_regs(task);
    if (walk_from_switch(walk, address_of(task)))
        return;
    stack_reader_reset(&walk->source.stack, IN_KERNEL);
    join_kernel_frames(walk, (uint64_t)bpf_get_task_stack(task, walk->source.stack.window,
                                                          8 * MAX_KERNEL_FRAMES, 0));
}
