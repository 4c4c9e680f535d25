#include "stacks/collector.h"

#include "profile/intern.h"
#include "profile/totals.h"
#include "stacks/cgroup_labels.h"
#include "stacks/stack_table.h"

/* While an index doubles, it has up to six slots for each entry. */
#define INDEX_BYTES_PER_SAMPLE 48

struct collector {
    struct profile *profile;
    struct stack_table *stacks;
    GArray *samples; /* struct profile_sample, with the stack table's IDs */
    struct intern_index sample_index;
    GHashTable *cgroups; /* a path's string_id to the struct profile_labels that it gives */
};

struct collector *collector_new(const struct name_sources *sources)
{
    struct collector *collector = g_new0(struct collector, 1);
    collector->profile = profile_new();
    collector->stacks = stack_table_new(collector->profile, sources);
    collector->samples = array_of(struct profile_sample);
    collector->cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return collector;
}

void collector_free(struct collector *collector)
{
    g_clear_pointer(&collector->profile, profile_free);
    stack_table_free(collector->stacks);
    g_array_unref(collector->samples);
    intern_index_clear(&collector->sample_index);
    g_hash_table_unref(collector->cgroups);
    g_free(collector);
}

static struct profile_labels labels_of_cgroup(struct collector *collector, const char *path)
{
    if (!path)
        return (struct profile_labels){0};
    void *key = GUINT_TO_POINTER(profile_intern(collector->profile, path));
    struct profile_labels *labels = g_hash_table_lookup(collector->cgroups, key);
    if (!labels) {
        labels = g_new0(struct profile_labels, 1);
        cgroup_labels_set(collector->profile, path, labels);
        g_hash_table_insert(collector->cgroups, key, labels);
    }
    return *labels;
}

static uint32_t add_labels(struct collector *collector, const struct walked_sample *sample)
{
    struct profile *profile = collector->profile;
    struct profile_labels labels = labels_of_cgroup(collector, sample->cgroup);
    labels.process = profile_intern(profile, sample->process);
    labels.thread = profile_intern(profile, sample->thread);
    labels.title = profile_intern(profile, sample->title);
    labels.state = profile_intern(profile, sample->state);
    if (sample->stop != STOP_COMPLETE)
        labels.stop = profile_intern(profile, stop_label(sample->stop));
    labels.pid = sample->pid;
    labels.tid = sample->tid;
    return profile_add_labels(profile, &labels);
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
    struct profile_sample key = {
        .stack = sample->stack_id,
        .labels = add_labels(collector, sample),
        .time_ns = sample->time_ns,
    };
    uint32_t row = collector->samples->len;
    if (sample->time_ns)
        g_array_append_val(collector->samples, key);
    else
        row = intern_row(&collector->sample_index, collector->samples, &key,
                         offsetof(struct profile_sample, count));
    struct profile_sample *merged = &g_array_index(collector->samples, struct profile_sample, row);
    merged->count++;
    merged->weight += sample->weight;
}

const struct profile_totals *collector_totals(const struct collector *collector)
{
    return &collector->profile->totals;
}

uint64_t collector_finishing_bytes(const struct collector *collector)
{
    return stack_table_finishing_bytes(collector->stacks) +
           collector->samples->len * sizeof(struct profile_sample) +
           (uint64_t)collector->sample_index.count * INDEX_BYTES_PER_SAMPLE;
}

struct profile *collector_finish(struct collector *collector)
{
    g_autofree uint32_t *stacks = stack_table_resolve(collector->stacks);
    for (guint i = 0; i < collector->samples->len; i++) {
        struct profile_sample sample = g_array_index(collector->samples, struct profile_sample, i);
        sample.stack = stacks[sample.stack];
        profile_add_sample(collector->profile, &sample);
    }
    struct profile *profile = g_steal_pointer(&collector->profile);
    collector_free(collector);
    return profile;
}
