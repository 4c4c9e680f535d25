/*
 * Sweeps count the waits that have not ended, up to shared.sweep_until_ns, with the same walker as
 * any other sample. A sweep before the start counts nothing: it finds the threads that are already
 * blocked, and has the tables for their stacks loaded.
 *
 * A thread that cannot be walked just now is left for the sweep's next pass.
 */
#pragma once

#include "bpf/waits.h"

/* In one run of the program, during which this CPU cannot be preempted. */
#define HIDDEN_STEPS 128

/* One sweep runs at a time, and the stack is short. */
static struct {
    struct frame_regs regs; /* before the present step */
    uint32_t depth;
    uint64_t hint;
    uint64_t language_state[LANGUAGE_STATE_BYTES / 8];
    uint16_t part_bytes[CODE_PARTS];
    struct context_progress context;
    uint64_t missed_pc; /* where the last walk lacked a table */
    /* Where the sweep of hidden threads has got to, with the IDs that show that they still exist.
     */
    uint64_t process, thread;
    int process_id, thread_id;
} sweep;

/*
 * Copying another task's memory waits for its mmap_lock. In a hung process that may be for ever,
 * and the recording could not go on.
 */
ALWAYS_INLINE bool copy_would_block(struct task_struct *task)
{
    return bpf_core_field_exists(struct rw_semaphore, count) &&
           (task->mm->mmap_lock.count.counter & (RWSEM_WRITER_LOCKED | RWSEM_FLAG_WAITERS));
}

ALWAYS_INLINE bool may_copy(struct walk *walk, struct task_struct *task, uint64_t address)
{
    return !copy_would_block(task) &&
           copyable_bytes(&walk->source.search, walk->source.mm, address, false);
}

struct blocked_walk {
    struct walk *walk;
    struct task_struct *task;
    struct copied_pages *pages;
};

ALWAYS_INLINE bool try_native_step(struct walk *walk, const struct copied_pages *pages)
{
    sweep.regs = walk->step.regs;
    sweep.depth = walk->depth;
    bool goes_on = walk_next(walk);
    if (!pages->wanted)
        return goes_on || walk_hands_over(walk);
    walk->step.regs = sweep.regs;
    walk->depth = sweep.depth;
    walk->stop = STOP_NONE;
    return true;
}

ALWAYS_INLINE bool try_language_step(struct walk *walk, const struct copied_pages *pages)
{
    struct language_walk *language = language_walk_of(walk->source.workspace);
    if (!language)
        return false;
    sweep.regs = language->regs;
    sweep.depth = language->count;
    sweep.hint = language->hint;
    __builtin_memcpy(sweep.language_state, language->state, sizeof(language->state));
    __builtin_memcpy(sweep.part_bytes, language->code.part_bytes, sizeof(sweep.part_bytes));
    enum stop_reason stop = language_next(language);
    if (!pages->wanted)
        return walk_accepts(walk, language, stop);
    language->regs = sweep.regs;
    language->count = sweep.depth;
    language->hint = sweep.hint;
    __builtin_memcpy(language->state, sweep.language_state, sizeof(language->state));
    __builtin_memcpy(language->code.part_bytes, sweep.part_bytes, sizeof(sweep.part_bytes));
    return true;
}

/* As walk_loop(), but a step that lacks a page is taken back, and tried again with it. */
static long blocked_walk_loop(uint32_t index __attribute__((unused)), struct blocked_walk *blocked)
{
    struct walk *walk = blocked->walk;
    struct copied_pages *pages = blocked->pages;
    pages->wanted = 0;
    if (!(walk->runtime.in_run ? try_language_step(walk, pages) : try_native_step(walk, pages)))
        return 1;
    if (!pages->wanted)
        return 0;
    if (copy_would_block(blocked->task)) {
        walk->stop = STOP_MAPPINGS_CHANGED;
        return 1;
    }
    copied_pages_fetch(pages, blocked->task, &walk->source.search, walk->source.mm,
                       walk->runtime.in_run);
    return 0;
}

ALWAYS_INLINE void walk_blocked_run(struct blocked_walk *blocked)
{
    /* The quick cache must not learn from a step that is taken back. */
    blocked->walk->all_regs = true;
    bpf_loop(COPIED_PAGES * MAX_USER_FRAMES + 4 * LANGUAGE_MAX_STEPS, blocked_walk_loop, blocked,
             0);
}

ALWAYS_INLINE void walk_blocked_user_stack(struct walk *walk, struct task_struct *task,
                                           struct copied_pages *pages)
{
    struct blocked_walk blocked = {walk, task, pages};
    copied_pages_clear(pages);
    stack_reader_reset(&walk->source.stack, IN_COPIED_PAGES);
    runtime_recall(walk);
    language_prepare(walk, task);
    walk_blocked_run(&blocked);
    if (runtime_discover(walk)) {
        language_prepare(walk, task);
        walk_blocked_run(&blocked);
    }
    walk_finish(walk);
}

/* As blocked_walk_loop(). */
static long blocked_context_loop(uint32_t index __attribute__((unused)),
                                 struct blocked_walk *blocked)
{
    struct walk *walk = blocked->walk;
    struct language_walk *language = language_walk_of(walk->source.workspace);
    if (!language)
        return 1;
    sweep.context = context_read_of(language)->progress;
    blocked->pages->wanted = 0;
    bool goes_on = context_step(language);
    if (!blocked->pages->wanted)
        return !goes_on;
    context_read_of(language)->progress = sweep.context;
    if (copy_would_block(blocked->task))
        return 1;
    copied_pages_fetch(blocked->pages, blocked->task, &walk->source.search, walk->source.mm, true);
    return 0;
}

ALWAYS_INLINE void add_blocked_context(struct blocked_walk *blocked)
{
    if (!context_prepare(blocked->walk, blocked->task, true))
        return;
    bpf_loop(COPIED_PAGES * CONTEXT_MAX_STEPS, blocked_context_loop, blocked, 0);
    context_finish(blocked->walk);
}

/* Fills the record with @task's labels and stacks. */
ALWAYS_INLINE void walk_blocked(struct walk *walk, struct task_struct *task,
                                struct copied_pages *pages)
{
    struct sample_record *record = &walk->source.record;
    begin_record(walk, task);
    bool has_user_frames = walk_prepare(walk, task);
    if (has_user_frames)
        walk_blocked_user_stack(walk, task, pages);
    walk_blocked_kernel_stack(walk, task);
    if (settings.titles && has_user_frames && may_copy(walk, task, task->mm->arg_start) &&
        !bpf_copy_from_user_task(SAMPLE_SECTION(record, SECTION_TITLE), 8 * TITLE_WORDS,
                                 (void *)task->mm->arg_start, task, 0))
        record->header.section_words[SECTION_TITLE] = TITLE_WORDS;
    add_program_name(record, task);
    if (settings.context)
        add_blocked_context(&(struct blocked_walk){walk, task, pages});
}

/* Hands the walk to userspace, which also loads the tables that it needs. */
ALWAYS_INLINE bool defer_blocked(struct walk *walk, struct task_struct *task, uint64_t switches)
{
    uint32_t workspace = walk->source.workspace;
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (!space || !misses_have_room() || !may_copy(walk, task, walk->step.regs.value[REG_SP]))
        return false;
    measure_stack(walk, space, arch_thread_pointer(task));
    list_mappings(walk, space);
    return send_deferred(walk, space, &(struct other_task){task, switches});
}

/* Takes the wait's time up to the sweep's for @header. False if the thread has run since. */
ALWAYS_INLINE bool claim_wait(struct sample_header *header, struct wait *wait, uint64_t since_ns)
{
    uint64_t until_ns = shared.sweep_until_ns;
    time_wait(header, wait, counted_span(wait, since_ns, until_ns));
    return __sync_val_compare_and_swap(&wait->since_ns, since_ns, until_ns) == since_ns;
}

/* When the thread's wait was last counted, or 0 if the sweep has nothing to count. */
ALWAYS_INLINE uint64_t uncounted_since_ns(const struct wait *wait)
{
    uint64_t since_ns = *(const volatile uint64_t *)&wait->since_ns;
    return since_ns < shared.sweep_until_ns && since_ns <= wait->left_ns - 1 ? since_ns : 0;
}

ALWAYS_INLINE void count_blocked(struct walk *walk, struct task_struct *task, struct wait *wait,
                                 uint64_t since_ns, uint64_t switches)
{
    struct sample_header *header = &walk->source.record.header;
    bool lacks_table = header->stop == STOP_NO_TABLE;
    if (!shared.last_pass && (lacks_table || header->stop == STOP_MAPPINGS_CHANGED)) {
        shared.sweep_skipped++;
        shared.sweep_progress += walk->depth;
        /* With no weight, it only gets the table loaded. A process's threads are often alike. */
        header->state = THREAD_ASLEEP;
        uint64_t pc = walk->step.regs.runtime_pc ^ shared.sweep_until_ns ^ walk->source.mm;
        if (!lacks_table || pc == sweep.missed_pc)
            return;
        sweep.missed_pc = pc;
    } else if (!claim_wait(header, wait, since_ns) || !header->weight) {
        return;
    }
    add_lock(walk, task);
    if (!(lacks_table && defer_blocked(walk, task, switches)) && header->weight)
        send_walked(walk, false);
}

/* True if it walked @task. */
ALWAYS_INLINE bool sweep_thread(struct task_struct *task)
{
    if (in_scope(task))
        notice_wait(address_of(task));
    uint64_t switches = task_switches(task);
    struct wait *wait = find_wait((uint32_t)task->pid);
    uint64_t since_ns = wait ? uncounted_since_ns(wait) : 0;
    struct copied_pages *pages = the_copied_pages();
    if (!since_ns || !pages || BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return false;
    struct walk *walk = workspace_claim();
    if (!walk)
        return false;
    walk_blocked(walk, task, pages);
    count_blocked(walk, task, wait, since_ns, switches);
    workspace_release(walk);
    return true;
}

/* For a thread outside our PID namespace, whose memory no helper will read. */
OUTLINED int sweep_hidden_thread(struct walk *walk, uint64_t task)
{
    uint64_t cgroup = (uint64_t)KERNEL_READ(task_struct, task, cgroups, dfl_cgrp);
    uint32_t tid = (uint32_t)KERNEL_READ(task_struct, task, pid);
    if (!walk || !tid || visible_tid(task))
        return 0;
    if (settings.scope == IN_MACHINE || is_under_target_cgroup(cgroup))
        notice_wait(task);
    struct wait *wait = find_wait(tid);
    uint64_t since_ns = wait ? uncounted_since_ns(wait) : 0;
    if (!since_ns)
        return 0;

    struct sample_header *header = &walk->source.record.header;
    const struct task_struct *thread = (const void *)task;
    const struct task_struct *leader = BPF_CORE_READ(thread, group_leader);
    bool is_kernel =
        (BPF_CORE_READ(thread, flags) & PF_NO_USER_STACK) || !BPF_CORE_READ(thread, mm);
    *header = (struct sample_header){
        .kind = RECORD_SAMPLE,
        .stop = is_kernel ? STOP_KERNEL_ONLY : STOP_OTHER_PID_NAMESPACE,
        .cgroup_id = identify_cgroup_at(task, walk->source.workspace),
    };
    bpf_core_read(header->thread, NAME_BYTES, &thread->comm);
    bpf_core_read(header->process, NAME_BYTES, &leader->comm);
    walk_from_switch(walk, task);
    if (claim_wait(header, wait, since_ns) && header->weight)
        send_walked(walk, false);
    return 0;
}

static long hidden_thread_loop(uint32_t index __attribute__((unused)), struct walk **walk)
{
    if (sweep.thread) {
        sweep_hidden_thread(*walk, sweep.thread);
        sweep.thread = next_thread(sweep.thread);
        return 0;
    }
    sweep.process = next_process(sweep.process);
    sweep.thread = first_thread(sweep.process);
    if (KERNEL_READ(task_struct, sweep.process, tgid) == (int)(bpf_get_current_pid_tgid() >> 32))
        sweep.process = 0;
    return !sweep.process;
}

ALWAYS_INLINE bool still_exists(uint64_t task, int id)
{
    return KERNEL_READ(task_struct, task, pid) == id && KERNEL_READ(task_struct, task, thread_pid);
}

/*
 * Goes a little further around the ring of processes, from the profiler's own. If the place where
 * it had got to is gone, it starts again. True if there is more to do.
 */
ALWAYS_INLINE bool sweep_hidden_threads(void)
{
    struct walk *walk = workspace_claim();
    if (!walk)
        return true;
    if (!sweep.process || !still_exists(sweep.process, sweep.process_id)) {
        sweep.process = (uint64_t)KERNEL_READ(task_struct, bpf_get_current_task(), group_leader);
        sweep.thread = 0;
    } else if (sweep.thread && !still_exists(sweep.thread, sweep.thread_id)) {
        sweep.thread = first_thread(sweep.process);
    }
    bpf_loop(HIDDEN_STEPS, hidden_thread_loop, &walk, 0);
    workspace_release(walk);
    sweep.process_id = KERNEL_READ(task_struct, sweep.process, pid);
    sweep.thread_id = KERNEL_READ(task_struct, sweep.thread, pid);
    return sweep.process;
}
