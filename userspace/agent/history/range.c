#include "agent/history/range.h"

#include "base/text.h"
#include "profile/capture.h"

/* Each thread's own sum costs memory, and one thread must add them all up at the end. */
#define MAX_THREADS 8
#define MIN_INTERVALS_PER_THREAD 16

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

/* One thread's run of intervals. */
struct share {
    const char *state_dir;
    const struct profile_filter *filter;
    const struct interval *first, *end;
    GThread *thread;
    struct profile *sum;
    int64_t covered_ns;
};

static void *merge_share(void *context)
{
    struct share *share = context;
    for (const struct interval *interval = share->first; interval < share->end; interval++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *path = interval_path(share->state_dir, interval);
        autoptr(profile) profile = capture_read(path, &error);
        if (profile && profile_merge(share->sum, profile, share->filter, &error))
            share->covered_ns += profile->duration_ns;
        /* One that is gone has just expired. */
        if (error && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
            notice("leaving out an interval: %s", error->message);
    }
    return NULL;
}

struct profile *range_merge(const char *state_dir, const GArray *intervals,
                            const struct profile_filter *filter, GError **error)
{
    size_t count = MIN(g_get_num_processors(), intervals->len / MIN_INTERVALS_PER_THREAD);
    count = CLAMP(count, 1, MAX_THREADS);
    const struct interval *all = (const struct interval *)intervals->data;
    struct share shares[MAX_THREADS];
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){state_dir,
                                   filter,
                                   all + intervals->len * i / count,
                                   all + intervals->len * (i + 1) / count,
                                   NULL,
                                   profile_new(),
                                   0};
        shares[i].thread = g_thread_try_new("merge", merge_share, &shares[i], NULL);
    }

    autoptr(profile) sum = NULL;
    int64_t covered_ns = 0;
    for (size_t i = 0; i < count; i++) {
        if (shares[i].thread)
            g_thread_join(shares[i].thread);
        else
            merge_share(&shares[i]);
        covered_ns += shares[i].covered_ns;
        autoptr(profile) part = shares[i].sum;
        if (part->type && !sum)
            sum = g_steal_pointer(&part);
        else if (part->type)
            profile_merge(sum, part, NULL, NULL);
    }
    if (!sum) {
        error_set(error, UNSPOOL_ERROR_FAILED, "no interval in that range can be read");
        return NULL;
    }
    sum->is_excerpt = true;
    /* Not the span, or the time when no agent ran would dilute every rate. */
    sum->duration_ns = covered_ns;
    return g_steal_pointer(&sum);
}
