/* Taking one sample: the labels, both stacks, and the way to userspace. */
#pragma once

#include "bpf/cgroups.h"
#include "bpf/defer.h"
#include "bpf/outbox.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "bpf/x86_64/kernel_stack.h"
#else
#include "bpf/aarch64/kernel_stack.h"
#endif

/* What caused a sample. */
struct occasion {
    uint64_t weight;
    uint64_t time_ns;
    enum thread_state state;
    bool user_stack;
    bool kernel_stack;
    /* A clock or a counter: the context is a struct event_context, with true registers. */
    bool interrupt;
};

ALWAYS_INLINE void begin_record(struct walk *walk, struct task_struct *task,
                                const struct occasion *occasion)
{
    struct sample_header *header = &walk->source.record.header;
    header->kind = RECORD_SAMPLE;
    header->stop = STOP_KERNEL_ONLY;
    header->state = (uint8_t)occasion->state;
    header->title_words = 0;
    header->user_depth = 0;
    header->kernel_depth = 0;
    header->time_ns = occasion->time_ns;
    header->weight = occasion->weight;
    header->cgroup_id = identify_cgroup(task, walk->source.workspace);
    label_sample(header, task);
}

ALWAYS_INLINE void set_kernel_depth(struct sample_record *record, long bytes)
{
    record->header.kernel_depth = bytes > 0 ? (uint16_t)(bytes / 8U) : 0;
}

/* Room for TITLE_WORDS, after both stacks. */
ALWAYS_INLINE uint64_t *title_words(struct sample_record *record)
{
    uint64_t used = (uint64_t)record->header.user_depth + record->header.kernel_depth;
    return &record->words[at_most(used, MAX_USER_FRAMES + MAX_KERNEL_FRAMES)];
}

ALWAYS_INLINE bool send_sample(struct walk *walk, bool by_outbox)
{
    struct sample_record *record = &walk->source.record;
    if (record->header.stop == STOP_NO_TABLE && defer_sample(walk))
        return true;
    uint64_t size = sample_bytes(&record->header);
    return (by_outbox && outbox_put(record, size)) ||
           send_record(record, at_most(size, sizeof(*record)));
}

/* Samples the current task. False if the sample was lost. */
ALWAYS_INLINE bool take_sample(void *context, struct task_struct *task,
                               const struct occasion *occasion)
{
    struct walk *walk = workspace_claim();
    if (!walk) {
        __sync_fetch_and_add(&shared.lost, 1);
        return false;
    }
    struct sample_record *record = &walk->source.record;
    begin_record(walk, task, occasion);
    if (occasion->user_stack && walk_prepare(walk, task) &&
        !(occasion->kernel_stack && arch_past_breakpoint(task, &walk->source.saved))) {
        walk_run(walk);
        record->header.stop = (uint8_t)walk->stop;
        record->header.user_depth = (uint16_t)walk->depth;
    }
    if (occasion->kernel_stack && !(occasion->interrupt && walk_kernel_stack(walk, context, task)))
        set_kernel_depth(record,
                         bpf_get_stack(context, kernel_words(record), 8 * MAX_KERNEL_FRAMES, 0));
    /* A process sets its title by overwriting its first argument. */
    if (settings.titles && bpf_probe_read_user_str(title_words(record), 8 * TITLE_WORDS,
                                                   (void *)task->mm->arg_start) > 0)
        record->header.title_words = TITLE_WORDS;

    bool sent = send_sample(walk, occasion->interrupt);
    workspace_release(walk);
    return sent;
}

ALWAYS_INLINE uint64_t sample_time_ns(void)
{
    return settings.times ? bpf_ktime_get_ns() : 0;
}
