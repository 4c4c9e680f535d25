#include "base/text.h"
#include "base/times.h"
#include "cli/recording_options.h"
#include "cli/results.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/totals.h"
#include "record/interrupt.h"
#include "record/memory_watch.h"
#include "record/status_line.h"
#include "record/summary.h"
#include "symbols/tail_calls.h"

#include <inttypes.h>

#define PROGRESS_MS 500

static char *capture_path;
static char *stats_path;
static char *delay;
static gboolean timeline;
static gboolean wakers;
static gboolean quiet;

static const GOptionEntry entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &capture_path,
     "Write the capture here (default: a new, dated unspool-*.pb.gz)", "FILE"},
    {"stats", 0, 0, G_OPTION_ARG_FILENAME, &stats_path,
     "Write the counts of samples, complete stacks and losses here, as JSON", "FILE"},
    {"delay", 0, 0, G_OPTION_ARG_FILENAME, &delay,
     "Let the target run this long before sampling begins", "SECONDS"},
    {"timeline", 0, 0, G_OPTION_ARG_NONE, &timeline, "Keep the time of each sample, to find spikes",
     NULL},
    {"wakers", 0, 0, G_OPTION_ARG_NONE, &wakers,
     "Also record who ended each wait, such as the holder of a lock; implies off-cpu", NULL},
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print no progress and no summary", NULL},
    {0},
};

/* The PID keeps apart two recordings that start in one second. */
static char *dated_name(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%Y%m%d-%H%M%S");
    return g_strdup_printf("unspool-%s-%d.pb.gz", date, getpid());
}

static bool check_path(const struct recording_options *options, GError **error)
{
    return !g_str_equal(capture_path, "-") || !options->command[0] ||
           fail_usage(error, "-o - would mix the capture with the command's output");
}

static bool parse_delay(double *seconds, GError **error)
{
    int64_t delay_ms = 0;
    bool parsed = !delay || times_parse_duration(delay, &delay_ms, NULL);
    *seconds = (double)delay_ms / SECOND_MS;
    return (parsed && *seconds >= 0 && *seconds < G_MAXINT) ||
           fail_usage(error, "--delay takes a time such as 30, 0.5 or 5m, not '%s'", delay);
}

static bool choose_wakers(struct recording_options *options, GError **error)
{
    options->sampler.wakers = wakers;
    if (wakers && options->is_default_mode)
        options->sampler.mode = SAMPLE_OFF_CPU;
    return !wakers || modes[options->sampler.mode].times_waits ||
           fail_usage(error, "--wakers goes only with --mode off-cpu or --mode wall");
}

static void show_progress(struct recording *recording)
{
    struct profile_totals totals = sampler_totals(recording_sampler(recording));
    status_line_show("unspool: %.0f s, %" PRIu64 " samples, %.1f%% complete, %" PRIu64
                     " lost. Ctrl-C stops and saves.",
                     recording_elapsed_seconds(recording), totals_samples(&totals),
                     100 * totals_complete_share(&totals), totals.lost);
}

static struct profile *sample_and_name(struct recording *recording, char **probes)
{
    bool shows_progress = !quiet && isatty(STDERR_FILENO);
    while (recording_wait(recording, shows_progress ? PROGRESS_MS : G_MAXINT, -1))
        if (shows_progress)
            show_progress(recording);
    status_line_hide();
    bool is_excerpt = !recording_target_ended(recording);
    recording_stop(recording);

    struct profile *profile = sampler_take(recording_sampler(recording));
    struct sampler_memory memory = sampler_memory(recording_sampler(recording));
    *probes = sampler_describe_probes(recording_sampler(recording));
    recording_close_sampler(recording);
    symbol_options.heap_bytes = memory_share_for_naming(memory);
    profile->is_excerpt = is_excerpt;
    symbol_options.show_progress = shows_progress;
    symbol_options.cancelled = &interrupt_signal;
    symbolize_with_tail_calls(profile, &symbol_options);
    return profile;
}

/* What was sampled may never happen again, so a full disk or a removed folder must not lose it. */
static void rescue(const struct profile *profile, GError **error)
{
    g_autofree char *name = dated_name();
    const char *folders[] = {g_get_tmp_dir(), "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        /* These folders are shared, so the name must not be one that another user could plant. */
        g_autofree char *token = g_uuid_string_random();
        g_autofree char *path = g_strdup_printf("%s/%.8s-%s", folders[i], token, name);
        autoptr(results) results = results_open(path, NULL, NULL);
        if (results && results_save_capture(results, profile, NULL)) {
            g_prefix_error(error, "saved the capture as %s instead: ", path);
            return;
        }
    }
}

static int record(const struct recording_options *options, GError **error)
{
    autoptr(recording) recording = recording_open(options, error);
    autoptr(results) results = recording ? results_open(capture_path, stats_path, error) : NULL;
    if (!results || !recording_start(recording, error))
        return recording_failure_status(*error, VERB_FAILED);

    g_autofree char *probes = NULL;
    autoptr(profile) profile = sample_and_name(recording, &probes);
    if (!results_save_capture(results, profile, error)) {
        rescue(profile, error);
        return VERB_FAILED;
    }
    if (!quiet)
        summary_print(profile, ORIGIN_RECORDED, capture_path, probes, stderr);
    return results_save_stats(results, profile, error) ? recording_finish(recording) : VERB_FAILED;
}

static int run(char **operands, GError **error)
{
    struct recording_options options;
    capture_path = capture_path ?: dated_name();
    if (!recording_options_get(operands, false, &options, error) || !check_path(&options, error) ||
        !parse_delay(&options.delay_seconds, error) || !choose_wakers(&options, error))
        return VERB_FAILED;
    options.sampler.timeline = timeline;
    options.quiet = quiet;
    return record(&options, error);
}

const struct verb verb_record = {
    .name = "record",
    .operands = "(-a | -p PID[,PID] | --cgroup PATH | -- COMMAND...)",
    .summary = "Profile a command, a process or the machine, and save a capture",
    .options =
        VERB_OPTIONS(recording_option_entries, entries, cache_option_entries, debug_option_entries),
    .runs_command = true,
    .run = run,
};
