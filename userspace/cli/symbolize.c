/* unspool symbolize: adds names to a capture, wherever the debug files are. */
#include "base/text.h"
#include "cli/results.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/capture.h"
#include "sandbox/worker.h"
#include "symbols/unnamed.h"

static char *output_path;
static volatile sig_atomic_t interrupted;

static const GOptionEntry entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output_path,
     "Write the named capture to FILE, which may be CAPTURE itself", "FILE"},
    {0},
};

static void on_interrupt(G_GNUC_UNUSED int number)
{
    interrupted = true;
}

/* The first signal saves what has been found, and a second ends the program. */
static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    symbol_options.cancelled = &interrupted;
}

static guint count_named(const struct profile *profile)
{
    guint count = 0;
    for (guint i = 0; i < profile->locations->len; i++)
        count += location_is_named(profile, profile_location(profile, i));
    return count;
}

static void print_missing(const struct profile *profile)
{
    g_autoptr(GArray) missing = unnamed_list(profile);
    int width = (int)strlen("Build ID");
    for (guint i = 0; i < missing->len; i++)
        width =
            MAX(width, (int)strnlen(g_array_index(missing, struct unnamed_binary, i).build_id, 64));
    if (missing->len > 0)
        fprintf(stderr, "\nStill without names:\n  Samples  %-*s  Binary\n", width, "Build ID");
    guint with_id = 0;
    for (guint i = 0; i < missing->len; i++) {
        const struct unnamed_binary *binary = &g_array_index(missing, struct unnamed_binary, i);
        g_autofree char *build_id = text_printable(*binary->build_id ? binary->build_id : "none");
        with_id += *binary->build_id != '\0';
        g_autofree char *path = text_printable(binary->path);
        fprintf(stderr, "  %6.1f%%  %-*s  %s\n", 100 * binary->sample_share, width, build_id, path);
    }
    if (with_id > 0)
        fputs("Give their debug files with --debug-file, --debug-dir or --debuginfod.\n", stderr);
    if (with_id < missing->len)
        fputs("No debug file can be matched without a build ID: link with -Wl,--build-id, and "
              "record again.\n",
              stderr);
}

static bool symbolize(const char *capture_path, GError **error)
{
    if (!workers_init(error))
        return false;
    autoptr(results) results = results_open(output_path, NULL, error);
    autoptr(profile) profile = results ? capture_read(capture_path, error) : NULL;
    if (!profile)
        return false;
    if (profile->foreign && output_would_replace(output_path, capture_path))
        return fail_usage(error,
                          "%s is another program's, and would lose its load addresses and "
                          "comments; write to a new file",
                          capture_path);

    guint before = count_named(profile);
    catch_interrupts();
    symbol_options.show_progress = isatty(STDERR_FILENO);
    symbolize_profile(profile, &symbol_options);
    if (!results_save_capture(results, profile, error))
        return false;

    fprintf(stderr, "%s%u of %u addresses have names; %u had before.\n",
            interrupted ? "Interrupted, so some source lines may be missing. " : "",
            count_named(profile), profile->locations->len, before);
    print_missing(profile);
    return true;
}

static int run(char **operands, GError **error)
{
    bool done = g_strv_length(operands) != 1 ? fail_usage(error, "name one capture to symbolize")
                : !output_path               ? fail_usage(error, "name the output with -o FILE")
                                             : symbolize(operands[0], error);
    return done ? 0 : VERB_FAILED;
}

const struct verb verb_symbolize = {
    .name = "symbolize",
    .operands = "CAPTURE -o FILE",
    .summary = "Add names, lines and inlined frames to a capture, from debug files",
    .options = VERB_OPTIONS(entries, debug_option_entries, cache_option_entries),
    .run = run,
};
