#include "record/shortfalls.h"

#include "profile/labels.h"
#include "profile/totals.h"
#include "record/debug_package.h"
#include "record/runtimes.h"
#include "report/display_names.h"
#include "symbols/unnamed.h"

#include <inttypes.h>

#define MAX_OF_A_KIND 3
#define MIN_STOP_SHARE 0.005
#define MIN_STOPS 3
#define MIN_UNNAMED_SHARE 0.05
/* Fewer say too little about which binaries matter. */
#define MIN_SAMPLES_FOR_PACKAGES 20

/* Takes @cause. */
static void shortfalls_add(GArray *shortfalls, char *cause, const char *remedy)
{
    struct shortfall shortfall = {cause, g_strdup(remedy)};
    g_array_append_val(shortfalls, shortfall);
}

static void shortfall_clear(void *data)
{
    struct shortfall *shortfall = data;
    g_free(shortfall->cause);
    g_free(shortfall->remedy);
}

static void find_losses(const struct profile *profile, GArray *shortfalls)
{
    const struct profile_totals *totals = &profile->totals;
    if (totals->lost)
        shortfalls_add(
            shortfalls,
            g_strdup_printf("%" PRIu64
                            " samples were lost to a full buffer, or dropped by the kernel",
                            totals->lost),
            "lower -F, or sample less of the machine");
    if (totals->throttled)
        shortfalls_add(shortfalls,
                       g_strdup_printf("the kernel paused sampling %" PRIu64
                                       " times, so counts are low",
                                       totals->throttled),
                       "lower -F, or raise kernel.perf_event_max_sample_rate");
    if (totals_samples(totals) == 0 && g_str_equal(profile_string(profile, profile->type), "cpu"))
        shortfalls_add(shortfalls, g_strdup("the target used almost no CPU time"),
                       "--mode wall shows where it waits");
}

/* The mapping in which most walks with this reason ended, or NULL. */
static const struct profile_mapping *commonest_end(const struct profile *profile,
                                                   enum stop_reason reason)
{
    g_autofree int64_t *counts = g_new0(int64_t, profile->mappings->len);
    const struct profile_mapping *commonest = NULL;
    int64_t most = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        const struct profile_stack *stack = profile_stack(profile, sample->stack);
        const char *stop = labels_stop(profile, sample->labels);
        if (stack->depth == 0 || !g_str_equal(stop, stop_label(reason)))
            continue;
        uint32_t last =
            g_array_index(profile->frames, uint32_t, stack->first_frame + stack->depth - 1);
        uint32_t mapping = profile_location(profile, last)->mapping;
        counts[mapping] += sample->count;
        if (counts[mapping] > most && profile_mapping(profile, mapping)->kind == CODE_NATIVE) {
            most = counts[mapping];
            commonest = profile_mapping(profile, mapping);
        }
    }
    return commonest;
}

static void find_stops(const struct profile *profile, GArray *shortfalls)
{
    struct profile_totals left = profile->totals;
    double user_stacks = (double)(totals_samples(&left) - left.stops[STOP_KERNEL_ONLY]);
    left.stops[STOP_COMPLETE] = left.stops[STOP_KERNEL_ONLY] = 0;

    for (int i = 0; i < MAX_OF_A_KIND; i++) {
        enum stop_reason worst = STOP_COMPLETE;
        for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
            worst = left.stops[reason] > left.stops[worst] ? reason : worst;
        double share = (double)left.stops[worst] / user_stacks;
        if (left.stops[worst] < MIN_STOPS || share < MIN_STOP_SHARE)
            return;
        left.stops[worst] = 0;

        const struct profile_mapping *end = commonest_end(profile, worst);
        shortfalls_add(shortfalls,
                       g_strdup_printf("%.1f%% of stacks end as [%s]%s%s: %s", 100 * share,
                                       stop_label(worst), end ? ", mostly in " : "",
                                       end ? name_of_file(profile_string(profile, end->path)) : "",
                                       stop_explanation(worst)),
                       stop_advice(worst));
    }
}

static void find_runtimes(const struct profile *profile, GArray *shortfalls)
{
    g_autoptr(GArray) advice = runtimes_advise(profile);
    for (guint i = 0; i < advice->len; i++) {
        const struct runtime_advice *one = &g_array_index(advice, struct runtime_advice, i);
        shortfalls_add(shortfalls,
                       g_strdup_printf("%.1f%% of stacks do not show the functions that %s ran",
                                       100 * one->share, one->runtime),
                       one->remedy);
    }
}

void shortfalls_add_unnamed(const struct profile *profile, GArray *shortfalls)
{
    g_autoptr(GArray) unnamed = unnamed_list(profile);
    const struct unnamed_binary *binaries = (void *)unnamed->data;
    const char *paths[MAX_OF_A_KIND + 1] = {0};
    size_t count = 0;
    for (; count < MIN(unnamed->len, MAX_OF_A_KIND) &&
           binaries[count].sample_share >= MIN_UNNAMED_SHARE;
         count++)
        paths[count] = binaries[count].path;
    if (count == 0 || totals_samples(&profile->totals) < MIN_SAMPLES_FOR_PACKAGES)
        return;

    g_autoptr(GHashTable) packages = debug_packages_find(paths);
    for (size_t i = 0; i < count; i++) {
        const char *package = g_hash_table_lookup(packages, paths[i]);
        g_autofree char *remedy =
            package ? g_strdup_printf("install %s, then record again or run `unspool symbolize`",
                                      package)
                    : g_strdup("give its debug file or an unstripped copy to "
                               "`unspool symbolize --debug-file`");
        shortfalls_add(shortfalls,
                       g_strdup_printf("%.1f%% of stacks have unnamed frames in %s",
                                       100 * binaries[i].sample_share, paths[i]),
                       remedy);
    }
}

GArray *shortfalls_find(const struct profile *profile)
{
    GArray *shortfalls = g_array_new(false, false, sizeof(struct shortfall));
    g_array_set_clear_func(shortfalls, shortfall_clear);
    find_losses(profile, shortfalls);
    find_stops(profile, shortfalls);
    find_runtimes(profile, shortfalls);
    return shortfalls;
}
