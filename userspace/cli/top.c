#include "cli/recording_options.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "record/interrupt.h"
#include "top/screen.h"
#include "top/window.h"

#include <poll.h>

#define SLICE_SECONDS 1.0
#define FIRST_SLICE_SECONDS 0.3
#define MAX_WINDOW_SECONDS 600
#define NAMING_POLL_MS 20

static int window_seconds = 5;
static char *by;

static const GOptionEntry entries[] = {
    {"window", 0, 0, G_OPTION_ARG_INT, &window_seconds,
     "Show the samples of this many seconds (default: 5)", "SECONDS"},
    {"by", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &by,
     "List the values of a label, such as pod or unit, in place of processes", "KEY"},
    {0},
};

struct top {
    struct recording *recording;
    struct window *window;
    struct browser *browser;
    bool paused;
    bool target_ended;
};

/* Shows a newly named window and acts on keys. False when the user quits. */
static bool refresh_screen(struct top *top)
{
    autoptr(profile) profile = window_collect(top->window);
    if (profile && !top->paused)
        browser_show(top->browser, g_steal_pointer(&profile));

    for (enum screen_request request; (request = screen_read_key(top->browser));) {
        if (request == REQUEST_QUIT)
            return false;
        top->paused ^= request == REQUEST_PAUSE && !top->target_ended;
    }
    const char *state = top->paused ? "PAUSED  " : "";
    screen_draw(top->browser, top->target_ended ? "TARGET ENDED  " : state);
    return isatty(STDIN_FILENO); /* false once the terminal has gone */
}

/* True if it was not the user who ended it. */
static bool follow_target(struct top *top)
{
    for (double due = FIRST_SLICE_SECONDS; refresh_screen(top);) {
        double now = recording_elapsed_seconds(top->recording);
        if (now >= due && !window_is_busy(top->window)) {
            window_advance(top->window, recording_sampler(top->recording));
            due = now + SLICE_SECONDS;
        }
        int wait_ms = window_is_busy(top->window) ? NAMING_POLL_MS : (int)((due - now) * 1000) + 1;
        if (!recording_wait(top->recording, wait_ms, STDIN_FILENO))
            return !interrupt_signal && !recording_ran_out_of_memory(top->recording);
    }
    return false;
}

/* The last figures stay, to be read and browsed. */
static void linger(struct top *top)
{
    struct pollfd keys = {STDIN_FILENO, POLLIN, 0};
    for (bool has_last_slice = false; !interrupt_signal && refresh_screen(top);) {
        if (!has_last_slice && !window_is_busy(top->window)) {
            window_advance(top->window, recording_sampler(top->recording));
            has_last_slice = true;
        }
        top->target_ended = has_last_slice && !window_is_busy(top->window);
        poll(&keys, 1, top->target_ended ? 10 * NAMING_POLL_MS : NAMING_POLL_MS);
    }
}

static enum label_key listed_key(void)
{
    g_autofree char *lower = g_ascii_strdown(by ?: "pid", -1);
    return label_key_named(lower);
}

static bool show(struct recording *recording, bool has_duration, GError **error)
{
    autoptr(screen) screen = screen_open(error);
    autoptr(window) window = window_new((unsigned)window_seconds, &symbol_options);
    autoptr(browser) browser = browser_new(listed_key());
    struct top top = {.recording = recording, .window = window, .browser = browser};
    bool lingers = screen && follow_target(&top) && !has_duration;
    recording_stop(recording);
    if (lingers)
        linger(&top);
    return screen;
}

static bool check_options(GError **error)
{
    if (window_seconds < 1 || window_seconds > MAX_WINDOW_SECONDS)
        return fail_usage(error, "--window is from 1 to %d seconds", MAX_WINDOW_SECONDS);
    if (!(label_info(listed_key())->traits & LABEL_ALWAYS_SOUGHT))
        return fail_usage(error, "--by takes a label's key, such as pod or unit, not '%s'", by);
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           fail(error, "top needs a terminal; `unspool record -a -d 5` does not");
}

static int run(char **operands, GError **error)
{
    struct recording_options options;
    if (!recording_options_get(operands, true, &options, error) || !check_options(error))
        return VERB_FAILED;
    options.silences_command = true;
    autoptr(recording) recording = recording_open(&options, error);
    if (!recording || !recording_start(recording, error) ||
        !show(recording, options.duration_seconds > 0, error))
        return recording_failure_status(*error, VERB_FAILED);
    return recording_finish(recording);
}

const struct verb verb_top = {
    .name = "top",
    .operands = "[-a | -p PID[,PID] | --cgroup PATH | -- COMMAND...]",
    .summary = "Show the busiest processes and functions, live",
    .options = VERB_OPTIONS(recording_option_entries, entries, cache_option_entries),
    .runs_command = true,
    .run = run,
};
