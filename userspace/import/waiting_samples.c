#include "import/waiting_samples.h"

#define MAX_HELD_BYTES (32 << 20)

struct waiting_sample {
    struct perf_record *record;
    struct thread thread;
    struct process process;
    bool has_chain;
    size_t chain_size;
    uint8_t chain[];
};

struct waiting_samples {
    struct unread_code *unread;
    sample_attempt attempt;
    void *context;
    GQueue samples;
    size_t held_bytes;
};

struct waiting_samples *waiting_samples_new(struct unread_code *unread, sample_attempt attempt,
                                            void *context)
{
    struct waiting_samples *waiting = g_new(struct waiting_samples, 1);
    *waiting = (struct waiting_samples){unread, attempt, .context = context};
    return waiting;
}

static void free_sample(void *data)
{
    struct waiting_sample *sample = data;
    g_rc_box_release(sample->record);
    g_array_unref(sample->process.mappings);
    g_free(sample);
}

void waiting_samples_free(struct waiting_samples *waiting)
{
    g_queue_clear_full(&waiting->samples, free_sample);
    g_free(waiting);
}

void waiting_samples_add(struct waiting_samples *waiting, const struct perf_record *record,
                         const struct thread *thread, const struct span *chain)
{
    if (waiting->attempt(record, thread, chain, waiting->context))
        return;
    size_t chain_size = chain ? chain->size : 0;
    struct waiting_sample *sample = g_malloc(sizeof(*sample) + chain_size);
    *sample = (struct waiting_sample){g_rc_box_acquire((void *)record), *thread, *thread->process,
                                      chain, chain_size};
    sample->thread.process = &sample->process;
    if (chain_size)
        memcpy(sample->chain, chain->bytes, chain_size);
    g_queue_push_tail(&waiting->samples, sample);
    waiting->held_bytes += sizeof(*sample) + chain_size + g_rc_box_get_size(sample->record) +
                           process_share_mappings(thread->process);
    if (waiting->held_bytes > MAX_HELD_BYTES)
        waiting_samples_finish(waiting);
}

void waiting_samples_finish(struct waiting_samples *waiting)
{
    while (waiting->samples.length) {
        unread_code_read(waiting->unread);
        for (guint left = waiting->samples.length; left > 0; left--) {
            struct waiting_sample *sample = g_queue_pop_head(&waiting->samples);
            struct span chain = {sample->chain, sample->chain_size};
            if (waiting->attempt(sample->record, &sample->thread, sample->has_chain ? &chain : NULL,
                                 waiting->context))
                free_sample(sample);
            else
                g_queue_push_tail(&waiting->samples, sample);
        }
    }
    waiting->held_bytes = 0;
}
