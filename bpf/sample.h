/* Taking one sample: the labels, both stacks, and the way to userspace. */
#pragma once

#include "bpf/cgroups.h"
#include "bpf/context.h"
#include "bpf/defer.h"
#include "bpf/kernel_stack.h"
#include "bpf/percpu_ring.h"
#include "bpf/user_stack.h"

/* What caused a sample. */
struct occasion {
    uint64_t weight;
    uint64_t time_ns;
    bool user_stack;
    enum kernel_origin kernel_origin;
    /* A clock or a counter: the context is a struct event_context, with true registers. */
    bool interrupt;
};

/* A sample of @task with no frames and no weight. */
ALWAYS_INLINE void begin_record(struct walk *walk, struct task_struct *task)
{
    struct sample_header *header = &walk->source.record.header;
    header->kind = RECORD_SAMPLE;
    header->stop = STOP_KERNEL_ONLY;
    header->state = THREAD_RUNNING;
    __builtin_memset(header->section_words, 0, sizeof(header->section_words));
    header->kernel_origin = FROM_REGISTERS;
    header->weight = 0;
    header->runnable_ns = 0;
    header->lock = header->waker = 0;
    header->cgroup_id = identify_cgroup(task, walk->source.workspace);
    label_sample(header, task);
}

ALWAYS_INLINE void add_kernel_frames(struct walk *walk, void *context, struct task_struct *task,
                                     const struct occasion *occasion)
{
    struct sample_record *record = &walk->source.record;
    record->header.kernel_origin = (uint8_t)occasion->kernel_origin;
    if (!occasion->kernel_origin || (occasion->interrupt && walk_kernel_stack(walk, context, task)))
        return;
    long bytes = occasion->kernel_origin == FROM_TIMER
                     ? bpf_get_task_stack(task, SAMPLE_SECTION(record, SECTION_KERNEL_PCS),
                                          8 * MAX_KERNEL_FRAMES, 0)
                     : bpf_get_stack(context, SAMPLE_SECTION(record, SECTION_KERNEL_PCS),
                                     8 * MAX_KERNEL_FRAMES, 0);
    record->header.section_words[SECTION_KERNEL_PCS] = bytes > 0 ? (uint16_t)(bytes / 8U) : 0;
}

/* The name of the program's file, which OTLP asks for. The kernel's name for a task is cut short.
 */
ALWAYS_INLINE void add_program_name(struct sample_record *record, struct task_struct *task)
{
    if (!settings.continuous || !task->mm)
        return;
    long bytes = bpf_probe_read_kernel_str(SAMPLE_SECTION(record, SECTION_TITLE), 8 * TITLE_WORDS,
                                           task->mm->exe_file->f_path.dentry->d_name.name);
    record->header.section_words[SECTION_TITLE] = bytes > 0 ? (uint16_t)((bytes + 7) / 8U) : 0;
}

/* The current task's. A process sets its title by overwriting its first argument. */
ALWAYS_INLINE void add_title(struct sample_record *record, struct task_struct *task)
{
    add_program_name(record, task);
    if (settings.titles &&
        bpf_probe_read_user_str(SAMPLE_SECTION(record, SECTION_TITLE), 8 * TITLE_WORDS,
                                (void *)task->mm->arg_start) > 0)
        record->header.section_words[SECTION_TITLE] = TITLE_WORDS;
}

OUTLINED int send_with_language(struct walk *walk)
{
    if (!walk)
        return 0;
    struct sample_record *record = &walk->source.record;
    struct bpf_dynptr out;
    if (bpf_ringbuf_reserve_dynptr(&samples, sample_bytes(&record->header), 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
        __sync_fetch_and_add(&shared.lost, 1);
        return 0;
    }
    write_sample(&out, 0, record, walk->source.workspace);
    bpf_ringbuf_submit_dynptr(&out, samples_wakeup());
    return 0;
}

/* Sends the record as it is. */
ALWAYS_INLINE void send_walked(struct walk *walk, bool by_percpu_ring)
{
    struct sample_record *record = &walk->source.record;
    uint64_t size = sample_bytes(&record->header);
    if (record->header.section_words[SECTION_LANGUAGE])
        send_with_language(walk);
    else if (!by_percpu_ring || !percpu_ring_put(record, size))
        send_record(record, at_most(size, sizeof(*record)));
}

/* Sends the current task's record, with its stack if the walk needs a table that is not loaded. */
ALWAYS_INLINE void send_sample(struct walk *walk, bool by_percpu_ring)
{
    if (walk->source.record.header.stop != STOP_NO_TABLE || !defer_sample(walk))
        send_walked(walk, by_percpu_ring);
}

/* What a probe adds to its sample. */
struct probed_call {
    uint64_t allocation;
    uint32_t past_entry_bytes; /* the leaf is put back on its function's first instruction */
};

ALWAYS_INLINE void sample_call(void *context, struct task_struct *task,
                               const struct occasion *occasion, struct probed_call call)
{
    struct walk *walk = workspace_claim();
    if (!walk) {
        __sync_fetch_and_add(&shared.lost, 1);
        return;
    }
    struct sample_record *record = &walk->source.record;
    begin_record(walk, task);
    record->header.time_ns = occasion->time_ns;
    record->header.weight = occasion->weight;
    if (occasion->user_stack && walk_prepare(walk, task)) {
        walk_mend_leaf(walk, task, occasion->kernel_origin);
        walk_user_stack(walk, task);
    }
    record->header.allocation = call.allocation;
    if (call.past_entry_bytes && record->header.section_words[SECTION_USER_FRAMES])
        walk_frames(walk)[0] -= call.past_entry_bytes;
    add_kernel_frames(walk, context, task, occasion);
    add_title(record, task);
    bool follows_record = settings.context && add_context(walk, task);
    send_sample(walk, occasion->interrupt && !follows_record);
    workspace_release(walk);
}

/* Samples the current task. */
ALWAYS_INLINE void take_sample(void *context, struct task_struct *task,
                               const struct occasion *occasion)
{
    sample_call(context, task, occasion, (struct probed_call){0});
}

ALWAYS_INLINE uint64_t sample_time_ns(void)
{
    return settings.times ? bpf_ktime_get_ns() : 0;
}
