#include "stacks/collector.h"

#include "profile/intern.h"
#include "profile/totals.h"
#include "stacks/labeller.h"
#include "stacks/stack_table.h"

/* While an index doubles, it has up to six slots for each entry. */
#define INDEX_BYTES_PER_SAMPLE 48

struct collector {
    struct profile *profile;
    struct stack_table *stacks;
    GArray *samples; /* struct profile_sample, with the stack table's IDs, and the context table's
                        as traces */
    struct intern_index sample_index;
    struct labeller *labeller;
    struct context_table *contexts;
    struct waker_table *wakers;
    GArray
        *locks; /* uint64_t, in the order that they were met, which is all that a capture tells */
    struct intern_index lock_index;
};

/* A new row is a copy of @sample. */
static uint32_t row_for(struct collector *collector, const struct profile_sample *sample)
{
    return sample->time_ns ? g_array_append_vals(collector->samples, sample, 1)->len - 1
                           : intern_row(&collector->sample_index, collector->samples, sample,
                                        offsetof(struct profile_sample, count));
}

static void add_row(const struct profile_sample *sample, void *context)
{
    struct collector *collector = context;
    uint32_t rows = collector->samples->len, row = row_for(collector, sample);
    if (row == rows)
        return;
    struct profile_sample *merged = &g_array_index(collector->samples, struct profile_sample, row);
    merged->count += sample->count;
    merged->weight += sample->weight;
}

struct collector *collector_new(const struct name_sources *sources)
{
    struct collector *collector = g_new0(struct collector, 1);
    collector->profile = profile_new();
    collector->stacks = stack_table_new(collector->profile, sources);
    collector->samples = array_of(struct profile_sample);
    collector->labeller = labeller_new(collector->profile);
    collector->contexts = context_table_new(collector->profile, sources);
    collector->wakers = waker_table_new(collector->profile, add_row, collector);
    collector->locks = array_of(uint64_t);
    return collector;
}

void collector_free(struct collector *collector)
{
    g_clear_pointer(&collector->profile, profile_free);
    stack_table_free(collector->stacks);
    g_array_unref(collector->samples);
    intern_index_clear(&collector->sample_index);
    labeller_free(collector->labeller);
    context_table_free(collector->contexts);
    waker_table_free(collector->wakers);
    g_array_unref(collector->locks);
    intern_index_clear(&collector->lock_index);
    g_free(collector);
}

static uint32_t number_lock(struct collector *collector, uint64_t lock)
{
    return lock ? 1 + intern_row(&collector->lock_index, collector->locks, &lock, sizeof(lock)) : 0;
}

static uint32_t add_labels(struct collector *collector, const struct walked_sample *sample)
{
    const struct given_label given[] = {
        {LABEL_PROCESS, .text = sample->process},
        {LABEL_THREAD, .text = sample->thread},
        {LABEL_TITLE, .text = sample->title},
        {LABEL_EXECUTABLE, .text = sample->executable},
        {LABEL_CGROUP, .text = sample->cgroup},
        {LABEL_STATE, .text = sample->state},
        {LABEL_STOP, .text = sample->stop == STOP_COMPLETE ? NULL : stop_label(sample->stop)},
        {LABEL_PID, .number = sample->pid},
        {LABEL_TID, .number = sample->tid},
        {LABEL_LOCK, .number = number_lock(collector, sample->lock)},
    };
    return labeller_intern(collector->labeller, given, G_N_ELEMENTS(given));
}

static void count(struct collector *collector, const struct walked_sample *sample)
{
    struct profile_totals *totals = &collector->profile->totals;
    totals->stops[sample->stop]++;
    totals->guessed +=
        sample->stop == STOP_COMPLETE && stack_table_has_guess(collector->stacks, sample->stack_id);
    totals->deferred += sample->deferred;
    totals->frames += stack_table_depth(collector->stacks, sample->stack_id);
}

uint32_t collector_add_stack(struct collector *collector, const struct walked_stack *stack)
{
    return stack_table_intern(collector->stacks, stack);
}

void collector_add(struct collector *collector, const struct walked_sample *sample)
{
    count(collector, sample);
    struct profile_sample row = {
        .stack = sample->stack_id,
        .labels = add_labels(collector, sample),
        .trace = context_table_intern(collector->contexts, sample->context),
        .count = 1,
        .weight = sample->weight,
        .time_ns = sample->time_ns,
    };
    if (sample->waker)
        waker_table_join(collector->wakers, &row, sample->waker);
    else
        add_row(&row, collector);
}

uint32_t collector_add_row(struct collector *collector, const struct walked_sample *sample)
{
    count(collector, sample);
    struct profile_sample key = {.stack = sample->stack_id,
                                 .labels = add_labels(collector, sample),
                                 .trace =
                                     context_table_intern(collector->contexts, sample->context),
                                 .time_ns = sample->time_ns};
    return row_for(collector, &key);
}

void collector_add_waker(struct collector *collector, const struct walked_waker *waker)
{
    waker_table_add(collector->wakers, waker);
}

const struct profile_totals *collector_totals(const struct collector *collector)
{
    return &collector->profile->totals;
}

uint64_t collector_finishing_bytes(const struct collector *collector)
{
    return stack_table_finishing_bytes(collector->stacks) +
           context_table_finishing_bytes(collector->contexts) +
           collector->samples->len * sizeof(struct profile_sample) +
           (uint64_t)collector->sample_index.count * INDEX_BYTES_PER_SAMPLE;
}

struct profile *collector_profile(struct collector *collector)
{
    return collector->profile;
}

struct profile *collector_finish(struct collector *collector)
{
    return collector_finish_with(collector, NULL);
}

struct profile *collector_finish_with(struct collector *collector, const int64_t *values)
{
    size_t columns = collector->profile->column_count;
    waker_table_flush(collector->wakers);
    g_autofree uint32_t *stacks = stack_table_resolve(collector->stacks);
    context_table_decode(collector->contexts);
    for (guint i = 0; i < collector->samples->len; i++) {
        struct profile_sample sample = g_array_index(collector->samples, struct profile_sample, i);
        sample.stack = stacks[sample.stack];
        context_table_resolve(collector->contexts, &sample);
        waker_table_resolve(collector->wakers, &sample, stacks);
        if (!values)
            profile_add_sample(collector->profile, &sample);
        else if (values[i * columns])
            profile_add_values(collector->profile, &sample, &values[i * columns]);
    }
    struct profile *profile = g_steal_pointer(&collector->profile);
    collector_free(collector);
    return profile;
}
