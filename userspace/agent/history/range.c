#include "agent/history/range.h"

#include "base/text.h"
#include "profile/capture.h"
#include "profile/labels.h"
#include "profile/thinning.h"

/* Each thread's own sum costs memory, and one thread must add them all up at the end. */
#define MAX_THREADS 8
#define MIN_INTERVALS_PER_THREAD 16
/* A stack is stored once for each value of the label, so in a long range intervals share values. */
#define MAX_INTERVAL_LABELS 60

GArray *range_select(const GArray *intervals, int64_t since_ms, int64_t until_ms)
{
    g_autoptr(GArray) held = g_array_new(false, false, sizeof(struct interval));
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(struct interval));
    for (unsigned i = 0; i < intervals->len; i++) {
        const struct interval *interval = &g_array_index(intervals, struct interval, i);
        int64_t middle_ms = interval->start_ms + interval->duration_ms / 2;
        if (middle_ms >= since_ms && middle_ms < until_ms)
            g_array_append_vals(held, interval, 1);
        else if (interval->start_ms < until_ms &&
                 interval->start_ms + interval->duration_ms > since_ms)
            g_array_append_vals(touched, interval, 1);
    }
    return g_array_ref(held->len ? held : touched);
}

static char *format_utc(int64_t moment_ms)
{
    g_autoptr(GDateTime) moment = g_date_time_new_from_unix_utc(moment_ms / 1000);
    g_autofree char *seconds = moment ? g_date_time_format(moment, "%Y-%m-%dT%H:%M:%S") : NULL;
    return g_strdup_printf("%s.%03dZ", seconds ?: "", (int)(moment_ms % 1000));
}

/* START/END, of all the intervals that share a label with the one at @position. */
static char *interval_label(const GArray *intervals, guint position)
{
    guint sharing = (intervals->len + MAX_INTERVAL_LABELS - 1) / MAX_INTERVAL_LABELS;
    guint first = position - position % sharing;
    int64_t start_ms = INT64_MAX, end_ms = INT64_MIN;
    for (guint i = first; i < MIN(first + sharing, intervals->len); i++) {
        const struct interval *interval = &g_array_index(intervals, struct interval, i);
        start_ms = MIN(start_ms, interval->start_ms);
        end_ms = MAX(end_ms, interval->start_ms + interval->duration_ms);
    }
    g_autofree char *start = format_utc(start_ms), *end = format_utc(end_ms);
    return g_strconcat(start, "/", end, NULL);
}

/* One thread's run of intervals. */
struct share {
    const char *state_dir;
    enum measure measure;
    const struct profile_filter *filter;
    const GArray *intervals;
    size_t first, end;
    GThread *thread;
    struct profile *sum;
    int64_t covered_ns;
    struct thinning thinning;
};

static void *merge_share(void *context)
{
    struct share *share = context;
    for (size_t i = share->first; i < share->end; i++) {
        const struct interval *interval = &g_array_index(share->intervals, struct interval, i);
        g_autoptr(GError) error = NULL;
        g_autofree char *path = interval_path(share->state_dir, interval);
        autoptr(profile) profile = capture_read(path, &error);
        g_autofree char *label = interval_label(share->intervals, (guint)i);
        if (profile)
            labels_give_all(profile, label_of_text(LABEL_INTERVAL, profile_intern(profile, label)));
        if (profile && measures_keep(profile, share->measure) &&
            profile_merge(share->sum, profile, share->filter, &error))
            share->covered_ns += profile->duration_ns;
        thinning_check(&share->thinning, &share->sum);
        /* One that is gone has just expired. */
        if (error && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
            notice("leaving out an interval: %s", error->message);
    }
    return NULL;
}

static void notice_dropped(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *context)
{
    notice(
        "leaving out the label %s, which has over %d values; --where or a shorter range keeps it",
        (const char *)key, THINNING_MAX_VALUES);
}

struct profile *range_merge(const char *state_dir, const GArray *intervals, enum measure measure,
                            const struct profile_filter *filter, GError **error)
{
    size_t count = MIN(g_get_num_processors(), intervals->len / MIN_INTERVALS_PER_THREAD);
    count = CLAMP(count, 1, MAX_THREADS);
    struct share shares[MAX_THREADS];
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){state_dir,
                                   measure,
                                   filter,
                                   intervals,
                                   intervals->len * i / count,
                                   intervals->len * (i + 1) / count,
                                   NULL,
                                   profile_new(),
                                   0,
                                   {0}};
        shares[i].thread = g_thread_try_new("merge", merge_share, &shares[i], NULL);
    }

    autoptr(profile) sum = NULL;
    int64_t covered_ns = 0;
    __attribute__((cleanup(thinning_clear))) struct thinning thinning = {0};
    for (size_t i = 0; i < count; i++) {
        if (shares[i].thread)
            g_thread_join(shares[i].thread);
        else
            merge_share(&shares[i]);
        covered_ns += shares[i].covered_ns;
        thinning_join(&thinning, &shares[i].thinning);
        thinning_clear(&shares[i].thinning);
        autoptr(profile) part = shares[i].sum;
        if (part->type && !sum)
            sum = g_steal_pointer(&part);
        else if (part->type)
            profile_merge(sum, part, NULL, NULL);
    }
    if (!sum) {
        error_set(
            error, UNSPOOL_ERROR_FAILED,
            measure == MEASURE_CPU
                ? "no interval in that range can be read"
                : "that range has no off-CPU time; the agent records it with `off-cpu = yes`");
        return NULL;
    }
    thinning_finish(&thinning, &sum);
    if (thinning.dropped)
        g_hash_table_foreach(thinning.dropped, notice_dropped, NULL);
    sum->is_excerpt = true;
    /* Not the span, or the time when no agent ran would dilute every rate. */
    sum->duration_ns = covered_ns;
    return g_steal_pointer(&sum);
}
