#include "agent/history/range.h"
#include "agent/settings/config.h"
#include "base/text.h"
#include "base/times.h"
#include "cli/results.h"
#include "cli/spelled_options.h"
#include "cli/verb.h"
#include "profile/capture.h"
#include "profile/frame_choice.h"
#include "profile/merge.h"
#include "report/unmatched.h"

#include <inttypes.h>

static struct {
    char *state_dir;
    char *since;
    char *until;
    char *output;
    char *mode;
    enum measure measure;
    char *frames;
    enum frame_choice frame_choice;
    gboolean list;
    struct profile_filter filter;
} options;

static const GOptionEntry entries[] = {
    {"since", 0, 0, G_OPTION_ARG_STRING, &options.since,
     "From TIME: RFC 3339, 03:10, or an age such as 15m (default: the oldest)", "TIME"},
    {"until", 0, 0, G_OPTION_ARG_STRING, &options.until, "Up to TIME (default: the newest)",
     "TIME"},
    {"mode", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &options.mode,
     "Time on a CPU (the default), or off it", "cpu|off-cpu"},
    {"process", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &options.filter.process,
     "Only processes with this name", "NAME"},
    {"unit", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &options.filter.unit, "Only this systemd unit",
     "NAME"},
    {"container", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &options.filter.container,
     "Only the container whose ID starts with this", "ID"},
    {"cgroup", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &options.filter.cgroup,
     "Only this cgroup and those below it", "PATH"},
    {"where", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.filter.where,
     "Only the samples whose label KEY is exactly VALUE; may be repeated", "KEY=VALUE"},
    {"frames", 0, 0, G_OPTION_ARG_FILENAME, &options.frames,
     "For Python, Java and the like: keep only mixed, language or native frames", "WHICH"},
    {"state-dir", 0, 0, G_OPTION_ARG_FILENAME, &options.state_dir,
     "The agent's state folder (default: as the agent's settings have it)", "DIR"},
    {"list", 0, 0, G_OPTION_ARG_NONE, &options.list, "List the intervals instead of merging them",
     NULL},
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options.output,
     "Write the capture to FILE, or with - to standard output", "FILE"},
    {0},
};

static bool parse_range(int64_t *since_ms, int64_t *until_ms, GError **error)
{
    int64_t now_ms = times_now_ms();
    *since_ms = INT64_MIN;
    *until_ms = INT64_MAX;
    if (options.since && !times_parse_moment(options.since, now_ms, since_ms, error)) {
        g_prefix_error(error, "--since: ");
        return false;
    }
    if (options.until && !times_parse_moment(options.until, now_ms, until_ms, error)) {
        g_prefix_error(error, "--until: ");
        return false;
    }
    if (*since_ms <= *until_ms)
        return true;
    g_autofree char *since = times_format(*since_ms), *until = times_format(*until_ms);
    return fail_usage(error, "--since (%s) is after --until (%s)", since, until);
}

static char *describe_span(const GArray *intervals)
{
    int64_t start_ms = INT64_MAX, end_ms = INT64_MIN;
    for (unsigned i = 0; i < intervals->len; i++) {
        const struct interval *interval = &g_array_index(intervals, struct interval, i);
        start_ms = MIN(start_ms, interval->start_ms);
        end_ms = MAX(end_ms, interval->start_ms + interval->duration_ms);
    }
    g_autofree char *start = times_format(start_ms), *end = times_format(end_ms);
    return g_strdup_printf("from %s to %s", start, end);
}

static bool find_intervals(GArray **selected, GError **error)
{
    int64_t since_ms, until_ms;
    if (!parse_range(&since_ms, &until_ms, error))
        return false;
    g_autoptr(GArray) all = intervals_list(options.state_dir, error);
    if (!all) {
        if (g_error_matches(*error, G_FILE_ERROR, G_FILE_ERROR_ACCES))
            g_prefix_error(error, "run this with sudo: ");
        return false;
    }
    if (!all->len)
        return fail(error, "the agent has not yet saved an interval in %s", options.state_dir);
    *selected = range_select(all, since_ms, until_ms);
    g_autofree char *span = describe_span(all);
    return (*selected)->len || fail(error, "nothing in that range; the history runs %s", span);
}

static bool is_selective(void)
{
    return filter_names_labels(&options.filter) || options.measure != MEASURE_CPU;
}

/* Tells a name that matches nothing from names that merely have no sample in common. */
static bool check_names(const GArray *intervals, GError **error)
{
    if (!is_selective())
        return true;
    autoptr(profile) all = range_merge(options.state_dir, intervals, options.measure, NULL, error);
    return all && filter_check_names(all, &options.filter, "that range", error);
}

static bool has_selected_sample(const char *path)
{
    autoptr(profile) profile = capture_read(path, NULL);
    if (!profile || !measures_keep(profile, options.measure))
        return false;
    g_autoptr(GArray) samples = profile_select(profile, &options.filter);
    return samples->len;
}

static bool list_intervals(const GArray *intervals, GError **error)
{
    bool listed = false;
    for (unsigned i = 0; i < intervals->len; i++) {
        const struct interval *interval = &g_array_index(intervals, struct interval, i);
        g_autofree char *path = interval_path(options.state_dir, interval);
        if (is_selective() && !has_selected_sample(path))
            continue;
        g_autofree char *start = times_format(interval->start_ms);
        printf("%s\t%.3f\t%s\n", start, (double)interval->duration_ms / SECOND_MS, path);
        listed = true;
    }
    return listed || check_names(intervals, error);
}

static struct profile *merge_range(const GArray *intervals, GError **error)
{
    autoptr(profile) sum =
        range_merge(options.state_dir, intervals, options.measure, &options.filter, error);
    if (!sum || options.frame_choice == FRAMES_ALL)
        return g_steal_pointer(&sum);
    profile_keep_frames(sum, options.frame_choice);
    /* A copy has no names of the frames that were left out. */
    struct profile *copy = profile_new();
    profile_merge(copy, sum, NULL, NULL);
    return copy;
}

static bool write_capture(const GArray *intervals, GError **error)
{
    autoptr(results) results = results_open(options.output, NULL, error);
    if (!results)
        return false;
    autoptr(profile) sum = merge_range(intervals, error);
    if (!sum || (!sum->samples->len && !check_names(intervals, error)))
        return false;
    g_autofree char *typed = options_spell(entries, (const char *[]){"output", "state-dir", NULL});
    sum->origin[ORIGIN_QUERY] = profile_intern(sum, typed);
    if (!results_save_capture(results, sum, error))
        return false;

    int64_t samples = 0;
    for (uint32_t i = 0; i < sum->samples->len; i++)
        samples += profile_sample(sum, i)->count;
    g_autofree char *span = describe_span(intervals);
    notice("%" PRId64 " samples in %u interval%s, %s", samples, intervals->len,
           intervals->len == 1 ? "" : "s", span);
    return true;
}

static bool query(char **operands, GError **error)
{
    if (operands[0])
        return fail_usage(error, "unexpected '%s'; see `unspool query --help`", operands[0]);
    if (!options.output == !options.list)
        return fail_usage(error, "give either -o FILE or --list");
    /* More likely an unset variable than a wish for everything, or for nothing. */
    const struct profile_filter *filter = &options.filter;
    const char *names[] = {filter->process, filter->unit, filter->container, filter->cgroup};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (names[i] && !*names[i])
            return fail_usage(error, "the process, unit, container or cgroup to look for is empty");
    if (!filter_check_where(filter, error) ||
        !measure_parse(options.mode, &options.measure, error) ||
        !frame_choice_parse(options.frames, &options.frame_choice, error))
        return false;
    options.state_dir = options.state_dir ?: config_default_state_dir();
    g_autoptr(GArray) intervals = NULL;
    if (!find_intervals(&intervals, error))
        return false;
    return options.list ? list_intervals(intervals, error) : write_capture(intervals, error);
}

static int run(char **operands, GError **error)
{
    return query(operands, error) ? 0 : VERB_FAILED;
}

const struct verb verb_query = {
    .name = "query",
    .summary = "Merge a range of the agent's history into one capture",
    .options = VERB_OPTIONS(entries),
    .run = run,
};
