#include "import/sorter.h"

#define MAX_HELD_BYTES (256 << 20)

struct held {
    uint64_t time_ns;
    struct perf_record *record; /* its parts follow it */
    size_t bytes;
};

struct sorter {
    record_sink sink;
    void *context;
    GArray *held;
    size_t held_bytes;
    uint64_t newest_ns;
    uint64_t settled_ns; /* the newest time when the last round ended */
};

static void clear_held(void *held)
{
    g_rc_box_release(((struct held *)held)->record);
}

struct sorter *sorter_new(record_sink sink, void *context)
{
    struct sorter *sorter = g_new(struct sorter, 1);
    *sorter =
        (struct sorter){sink, context, .held = g_array_new(false, false, sizeof(struct held))};
    g_array_set_clear_func(sorter->held, clear_held);
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    g_array_unref(sorter->held);
    g_free(sorter);
}

static int oldest_first(const void *left, const void *right)
{
    const struct held *a = left;
    const struct held *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void release(struct sorter *sorter, uint64_t until_ns, size_t keep_bytes)
{
    /* The sort is stable, so records with equal times, or none, keep their order. */
    g_array_sort(sorter->held, oldest_first);
    unsigned count = 0;
    for (; count < sorter->held->len && sorter->held_bytes > keep_bytes; count++) {
        const struct held *held = &g_array_index(sorter->held, struct held, count);
        if (held->time_ns > until_ns)
            break;
        sorter->sink(held->record, sorter->context);
        sorter->held_bytes -= held->bytes;
    }
    g_array_remove_range(sorter->held, 0, count);
}

void sorter_add(struct sorter *sorter, const struct perf_record *record)
{
    struct held held = {.time_ns = record->time_ns};
    held.record = perf_record_copy(record, &held.bytes);
    g_array_append_val(sorter->held, held);
    sorter->newest_ns = MAX(sorter->newest_ns, held.time_ns);
    sorter->held_bytes += held.bytes;
    if (sorter->held_bytes > MAX_HELD_BYTES)
        release(sorter, UINT64_MAX, MAX_HELD_BYTES / 2);
}

void sorter_end_round(struct sorter *sorter)
{
    release(sorter, sorter->settled_ns, 0);
    sorter->settled_ns = sorter->newest_ns;
}

void sorter_flush(struct sorter *sorter)
{
    release(sorter, UINT64_MAX, 0);
}
