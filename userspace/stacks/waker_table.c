#include "stacks/waker_table.h"

#include "bpf/sample_record.h"
#include "profile/intern.h"
#include "profile/labels.h"
#include "profile/totals.h"
#include "stacks/own_frames.h"

/* A wait must end within this many walked wake-ups of its own, or its waker is unknown. */
#define RECENT_WAKERS (1 << 18)

struct waker {
    uint32_t stack_id;
    char process[NAME_BYTES]; /* not yet the profile's: an interrupt may have met any process */
    uint16_t stop;
    uint16_t is_outsider;
    /* All before this is the key. */
    enum wake_up_cause cause; /* once the stack has names */
};

struct recent_waker {
    uint32_t number, id;
};

struct waker_table {
    struct profile *profile;
    wait_sink sink;
    void *context;
    GArray *wakers; /* struct waker, by ID from FIRST_WAKER; a lower ID is an enum waker_number */
    struct intern_index index;
    struct recent_waker *recent; /* by number; NULL until it is needed */
    GHashTable *early;           /* a number to the waits that came before their waker */
};

struct waker_table *waker_table_new(struct profile *profile, wait_sink sink, void *context)
{
    struct waker_table *table = g_new(struct waker_table, 1);
    *table = (struct waker_table){
        profile, sink, context, array_of(struct waker),
        .early = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)};
    return table;
}

void waker_table_free(struct waker_table *table)
{
    g_array_unref(table->wakers);
    intern_index_clear(&table->index);
    g_free(table->recent);
    g_hash_table_unref(table->early);
    g_free(table);
}

static struct recent_waker *recent_slot(struct waker_table *table, uint32_t number)
{
    table->recent = table->recent ?: g_new0(struct recent_waker, RECENT_WAKERS);
    return &table->recent[number % RECENT_WAKERS];
}

static void deliver(const struct waker_table *table, struct profile_sample wait, uint32_t id)
{
    wait.waker = id;
    table->sink(&wait, table->context);
}

static void deliver_all(const struct waker_table *table, const GArray *waits, uint32_t id)
{
    for (guint i = 0; waits && i < waits->len; i++)
        deliver(table, g_array_index(waits, struct profile_sample, i), id);
}

void waker_table_add(struct waker_table *table, const struct walked_waker *waker)
{
    struct waker row = {.stack_id = waker->stack_id,
                        .stop = (uint16_t)waker->stop,
                        .is_outsider = waker->is_outsider};
    g_strlcpy(row.process, *waker->process ? waker->process : "?", sizeof(row.process));
    uint32_t id =
        FIRST_WAKER + intern_row(&table->index, table->wakers, &row, offsetof(struct waker, cause));
    *recent_slot(table, waker->number) = (struct recent_waker){waker->number, id};
    deliver_all(table, g_hash_table_lookup(table->early, GUINT_TO_POINTER(waker->number)), id);
    g_hash_table_remove(table->early, GUINT_TO_POINTER(waker->number));
}

void waker_table_join(struct waker_table *table, const struct profile_sample *wait, uint32_t number)
{
    struct recent_waker known =
        number < FIRST_WAKER ? (struct recent_waker){number, number} : *recent_slot(table, number);
    if (known.number == number) {
        deliver(table, *wait, known.id);
        return;
    }
    GArray *waits = g_hash_table_lookup(table->early, GUINT_TO_POINTER(number));
    if (!waits)
        g_hash_table_insert(table->early, GUINT_TO_POINTER(number),
                            waits = array_of(struct profile_sample));
    g_array_append_vals(waits, wait, 1);
}

static gboolean give_up(G_GNUC_UNUSED void *number, void *waits, void *table)
{
    deliver_all(table, waits, WAKER_UNKNOWN);
    return true;
}

void waker_table_flush(struct waker_table *table)
{
    g_hash_table_foreach_remove(table->early, give_up, table);
}

static void add_labels(struct profile *profile, struct profile_sample *wait, string_id name,
                       string_id stop)
{
    struct label_span own = labels_in(profile, wait->labels);
    g_autofree struct label *labels = g_new(struct label, own.count + 2);
    for (uint32_t i = 0; i < own.count; i++)
        labels[i] = own.at[i];
    labels[own.count] = label_of_text(LABEL_WAKER, name);
    labels[own.count + 1] = label_of_text(LABEL_WAKER_STOP, stop);
    struct profile_sample holder;
    labels_assign(profile, &holder, labels, own.count + 2);
    wait->labels = holder.labels;
}

void waker_table_resolve(struct waker_table *table, struct profile_sample *wait,
                         const uint32_t *stacks)
{
    struct profile *profile = table->profile;
    uint32_t id = wait->waker;
    if (id == WAKER_NONE)
        return;
    wait->waker = 0;
    struct waker *waker =
        id >= FIRST_WAKER ? &g_array_index(table->wakers, struct waker, id - FIRST_WAKER) : NULL;
    if (waker && waker->cause == CAUSE_NOT_JUDGED)
        waker->cause = own_frames_wake_up_cause(profile, stacks[waker->stack_id]);

    if (!waker || waker->cause != CAUSE_THREAD) {
        bool is_interrupt = waker ? waker->cause == CAUSE_INTERRUPT : id == WAKER_INTERRUPT;
        add_labels(profile, wait, profile_intern(profile, is_interrupt ? "interrupt" : "unknown"),
                   0);
    } else if (waker->is_outsider) {
        add_labels(profile, wait, profile_intern(profile, waker->process), 0);
    } else {
        bool is_whole = waker->stop == STOP_COMPLETE || waker->stop == STOP_KERNEL_ONLY;
        add_labels(profile, wait, profile_intern(profile, waker->process),
                   is_whole ? 0 : profile_intern(profile, stop_label(waker->stop)));
        wait->waker = stacks[waker->stack_id] + 1;
    }
}
