/* unspool import: turns a perf.data into a capture. */
#include "import/import.h"
#include "cli/results.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "record/summary.h"
#include "sandbox/worker.h"

#include <fcntl.h>
#include <signal.h>

static char *output_path;
static char *stats_path;
static char *event;
static gboolean timeline;
static gboolean quiet;

static const GOptionEntry entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output_path, "Write the capture to FILE", "FILE"},
    {"stats", 0, 0, G_OPTION_ARG_FILENAME, &stats_path, "Write the totals to FILE, as JSON",
     "FILE"},
    {"event", 'e', OPTION_ONCE, G_OPTION_ARG_STRING, &event,
     "Import this event, of several that were recorded (default: the first)", "EVENT"},
    {"timeline", 0, 0, G_OPTION_ARG_NONE, &timeline, "Keep the time of each sample, to find spikes",
     NULL},
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print no summary", NULL},
    {0},
};

static bool keeps_input(int input, const char *path, GError **error)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", input);
    if (path && output_would_replace(path, link))
        return fail_usage(error, "writing %s would replace the recording itself", path);
    return true;
}

static struct profile *read_profile(int input, const char *name, GError **error)
{
    autoptr(binary_store) store = binary_store_open(symbol_options.cache_dir);
    struct profile *profile = import_perf_data(
        input, &(struct import_options){event, timeline, store, &symbol_options}, error);
    if (!profile)
        g_prefix_error(error, "%s: ", name);
    return profile;
}

static void on_first_interrupt(G_GNUC_UNUSED int number)
{
}

/* Ctrl-C is how `perf record -o - |` is ended, and it reaches the whole pipeline. */
static void outlive_writer(int input)
{
    struct sigaction once = {.sa_handler = on_first_interrupt,
                             .sa_flags = SA_RESTART | SA_RESETHAND};
    if (lseek(input, 0, SEEK_CUR) < 0 && errno == ESPIPE && !isatty(input))
        sigaction(SIGINT, &once, NULL);
}

static bool import(int input, const char *name, GError **error)
{
    if (!keeps_input(input, output_path, error) || !keeps_input(input, stats_path, error))
        return false;
    outlive_writer(input);
    symbol_options.show_progress = !quiet && isatty(STDERR_FILENO);
    autoptr(results) results = results_open(output_path, stats_path, error);
    autoptr(profile) profile = results ? read_profile(input, name, error) : NULL;
    if (!profile)
        return false;

    symbolize_profile(profile, &symbol_options);
    if (!results_save_capture(results, profile, error))
        return false;
    if (!quiet)
        summary_print(profile, ORIGIN_IMPORTED, output_path, NULL, stderr);
    return results_save_stats(results, profile, error);
}

static bool import_path(const char *path, GError **error)
{
    if (!workers_init(error))
        return false;
    if (g_str_equal(path, "-"))
        return import(STDIN_FILENO, "standard input", error);
    autofd int input = open(path, O_RDONLY | O_CLOEXEC);
    return input < 0 ? fail_errno(error, "cannot open %s", path) : import(input, path, error);
}

static int run(char **operands, GError **error)
{
    bool done = g_strv_length(operands) != 1 ? fail_usage(error, "name one perf.data to import")
                : !output_path               ? fail_usage(error, "name the output with -o FILE")
                                             : import_path(operands[0], error);
    return done ? 0 : VERB_FAILED;
}

const struct verb verb_import = {
    .name = "import",
    .operands = "PERF_DATA -o FILE",
    .summary = "Turn a perf.data into a capture",
    .options = VERB_OPTIONS(entries, debug_option_entries, cache_option_entries),
    .run = run,
};
