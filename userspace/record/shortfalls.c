#include "record/shortfalls.h"

#include "profile/labels.h"
#include "profile/totals.h"
#include "record/debug_package.h"
#include "record/runtimes.h"
#include "record/unread_runtimes.h"
#include "report/display_names.h"
#include "symbols/unnamed.h"

#include <inttypes.h>

#define MAX_OF_A_KIND 3
#define MIN_STOP_SHARE 0.005
#define MIN_STOPS 3
#define MIN_UNREAD_SHARE 0.01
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
        shortfalls_add(shortfalls,
                       g_strdup_printf("%" PRIu64
                                       " samples were lost to a full buffer, dropped by the "
                                       "kernel, or due on a CPU that was new to the target",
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

/* The native walk of such a stack went on to its end, so where it ends says nothing. */
static bool is_of_language_walk(enum stop_reason reason)
{
    return reason == STOP_RUNTIME_PENDING || reason == STOP_RUNTIME_UNKNOWN ||
           reason == STOP_LANGUAGE_UNREADABLE || reason == STOP_LANGUAGE_BAD_FRAME;
}

/* Language frames whose interpreter the walk did not reach lie outside its last frame. */
static uint32_t last_walked_mapping(const struct profile *profile, uint32_t stack)
{
    const uint32_t *frames = profile_frames(profile, stack);
    uint32_t at = profile_stack(profile, stack)->depth - 1;
    while (at &&
           profile_mapping_is_language(profile, profile_location(profile, frames[at])->mapping))
        at--;
    return profile_location(profile, frames[at])->mapping;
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
        uint32_t mapping = last_walked_mapping(profile, sample->stack);
        counts[mapping] += sample->count;
        if (counts[mapping] > most && profile_mapping(profile, mapping)->kind == CODE_NATIVE) {
            most = counts[mapping];
            commonest = profile_mapping(profile, mapping);
        }
    }
    return commonest;
}

static void find_stops(const struct profile *profile, enum stop_reason explained,
                       GArray *shortfalls)
{
    struct profile_totals left = profile->totals;
    double user_stacks = (double)(totals_samples(&left) - left.stops[STOP_KERNEL_ONLY]);
    left.stops[STOP_COMPLETE] = left.stops[STOP_KERNEL_ONLY] = left.stops[explained] = 0;

    for (int i = 0; i < MAX_OF_A_KIND; i++) {
        enum stop_reason worst = STOP_COMPLETE;
        for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
            worst = left.stops[reason] > left.stops[worst] ? reason : worst;
        double share = (double)left.stops[worst] / user_stacks;
        if (left.stops[worst] < MIN_STOPS || share < MIN_STOP_SHARE)
            return;
        left.stops[worst] = 0;

        const struct profile_mapping *end =
            is_of_language_walk(worst) ? NULL : commonest_end(profile, worst);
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

static const char *remedy_for_unread(const struct unread_runtime *runtime)
{
    if (runtime->cause == UNREAD_IMPORTED)
        return "`unspool record` shows them";
    bool can_write_map =
        g_regex_match_simple("^Python 3\\.(1[2-9]|[2-9]\\d)", runtime->title, G_REGEX_RAW, 0);
    return can_write_map && !runtime->has_perf_map ? "start python with -X perf" : "";
}

/* True if it names a version, which then explains the stacks that stop as runtime-unknown. */
static bool find_unread(const struct profile *profile, bool is_imported, GArray *shortfalls)
{
    static const char *const causes[] = {
        [UNREAD_RUNTIME] = "whose functions unspool cannot read",
        [UNREAD_VERSION] = "a version or build whose functions unspool cannot read",
        [UNREAD_IMPORTED] = "whose functions perf.data does not hold",
    };
    g_autoptr(GArray) unread = unread_runtimes_list(profile, is_imported);
    bool names_version = false;
    for (guint i = 0; i < MIN(unread->len, MAX_OF_A_KIND); i++) {
        const struct unread_runtime *one = &g_array_index(unread, struct unread_runtime, i);
        if (one->share < MIN_UNREAD_SHARE || (one->cause == UNREAD_IMPORTED && one->has_perf_map))
            continue;
        shortfalls_add(shortfalls,
                       g_strdup_printf("%.1f%% of stacks are in %s, %s", 100 * one->share,
                                       one->title, causes[one->cause]),
                       remedy_for_unread(one));
        names_version |= one->cause == UNREAD_VERSION;
    }
    return names_version;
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
        g_autofree char *steps = package ? debug_package_steps(package) : NULL;
        g_autofree char *remedy =
            package ? g_strdup_printf("%s, then record again or run `unspool symbolize`", steps)
                    : g_strdup("give its debug file or an unstripped copy to "
                               "`unspool symbolize --debug-file`");
        shortfalls_add(shortfalls,
                       g_strdup_printf("%.1f%% of stacks have unnamed frames in %s",
                                       100 * binaries[i].sample_share, paths[i]),
                       remedy);
    }
}

GArray *shortfalls_find(const struct profile *profile, bool is_imported)
{
    GArray *shortfalls = g_array_new(false, false, sizeof(struct shortfall));
    g_array_set_clear_func(shortfalls, shortfall_clear);
    find_losses(profile, shortfalls);
    bool names_version = find_unread(profile, is_imported, shortfalls);
    find_stops(profile, names_version ? STOP_RUNTIME_UNKNOWN : STOP_COMPLETE, shortfalls);
    find_runtimes(profile, shortfalls);
    return shortfalls;
}
