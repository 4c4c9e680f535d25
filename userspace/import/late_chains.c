#include "import/late_chains.h"

#define MAX_HELD_BYTES (64 << 20)
#define STAY_BYTES 256

/* A thread's latest stay in the kernel. */
struct stay {
    uint64_t cookie;
    GPtrArray *samples; /* struct perf_record: those that wait */
    /* Once it has come. A sample on the thread's last steps out of the kernel follows it. */
    struct perf_record *chain;
    size_t held_bytes;
};

struct late_chains {
    chained_sink sink;
    void *context;
    GHashTable *stays; /* by thread ID */
    size_t held_bytes;
};

static void free_stay(void *data)
{
    struct stay *stay = data;
    g_ptr_array_unref(stay->samples);
    g_clear_pointer(&stay->chain, g_rc_box_release);
    g_free(stay);
}

struct late_chains *late_chains_new(chained_sink sink, void *context)
{
    struct late_chains *late = g_new(struct late_chains, 1);
    *late =
        (struct late_chains){sink, context, g_hash_table_new_full(NULL, NULL, NULL, free_stay), 0};
    return late;
}

void late_chains_free(struct late_chains *late)
{
    g_hash_table_unref(late->stays);
    g_free(late);
}

static void release_samples(struct late_chains *late, struct stay *stay)
{
    for (guint i = 0; i < stay->samples->len; i++)
        late->sink(stay->samples->pdata[i],
                   stay->chain ? &stay->chain->parts[PART_CALL_CHAIN] : NULL, late->context);
    g_ptr_array_set_size(stay->samples, 0);
}

static gboolean end_stay(G_GNUC_UNUSED void *tid, void *stay, void *context)
{
    struct late_chains *late = context;
    release_samples(late, stay);
    late->held_bytes -= ((struct stay *)stay)->held_bytes;
    return true;
}

static void end_stay_of(struct late_chains *late, uint32_t tid)
{
    struct stay *stay = g_hash_table_lookup(late->stays, GUINT_TO_POINTER(tid));
    if (stay && end_stay(NULL, stay, late))
        g_hash_table_remove(late->stays, GUINT_TO_POINTER(tid));
}

static void add_to_stay(struct late_chains *late, const struct perf_record *record, uint64_t cookie)
{
    struct stay *stay = g_hash_table_lookup(late->stays, GUINT_TO_POINTER(record->tid));
    if (!stay || stay->cookie != cookie) {
        end_stay_of(late, record->tid);
        stay = g_new(struct stay, 1);
        *stay = (struct stay){cookie, g_ptr_array_new_with_free_func(g_rc_box_release), NULL,
                              STAY_BYTES};
        late->held_bytes += STAY_BYTES;
        g_hash_table_insert(late->stays, GUINT_TO_POINTER(record->tid), stay);
    }
    size_t bytes = 0;
    if (record->type == PERF_RECORD_SAMPLE)
        g_ptr_array_add(stay->samples, perf_record_copy(record, &bytes));
    else if (!stay->chain)
        stay->chain = perf_record_copy(record, &bytes);
    stay->held_bytes += bytes;
    late->held_bytes += bytes;
    if (stay->chain)
        release_samples(late, stay);
    if (late->held_bytes > MAX_HELD_BYTES)
        late_chains_flush(late);
}

static void add_sample(struct late_chains *late, const struct perf_record *record)
{
    struct span cookie = perf_record_chain(record, CONTEXT_USER_DEFERRED);
    struct span chain = perf_record_chain(record, (uint64_t)PERF_CONTEXT_USER);
    if (cookie.size)
        add_to_stay(late, record, span_uint(cookie, 0, sizeof(uint64_t)));
    else
        late->sink(record, &chain, late->context);
}

void late_chains_add(struct late_chains *late, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_SAMPLE)
        add_sample(late, record);
    else if (record->type == RECORD_CALLCHAIN_DEFERRED)
        add_to_stay(late, record, record->cookie);
    /* After exec, the chain with that cookie is the new program's. */
    else if (record->type == PERF_RECORD_EXIT ||
             (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC))
        end_stay_of(late, record->tid);
}

void late_chains_flush(struct late_chains *late)
{
    g_hash_table_foreach_remove(late->stays, end_stay, late);
}
