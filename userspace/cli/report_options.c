#include "cli/report_options.h"

#include "base/output.h"
#include "base/text.h"
#include "base/times.h"
#include "cli/spelled_options.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/capture.h"
#include "profile/difference.h"
#include "profile/filter.h"
#include "profile/hiding.h"
#include "profile/wakers.h"
#include "report/unmatched.h"
#include "sandbox/worker.h"

#include <sys/stat.h>

static struct {
    char *format, *path, *by, *focus, *ignore, *sort, *sample_type, *from, *to, *frames, *hide;
    GRegex *hidden;
    enum frame_choice frame_choice;
    bool keeps_every_frame; /* for the page to choose among */
    struct profile_filter filter;
    gboolean no_inline, no_kernel, lines, invert, wakers;
    int limit;
    double min_percent, min_edge_percent;
} options = {.limit = -1, .min_percent = 0.5, .min_edge_percent = 0.5};

/* As file names, strings arrive as their bytes, whatever the locale. */
#define TEXT(name, letter, field, help, value) FLAGGED(0, name, letter, field, help, value)
#define ONCE(name, letter, field, help, value) \
    FLAGGED(OPTION_ONCE, name, letter, field, help, value)
#define FLAGGED(flags, name, letter, field, help, value)                        \
    {                                                                           \
        name, letter, flags, G_OPTION_ARG_FILENAME, &options.field, help, value \
    }

const GOptionEntry report_option_entries[] = {
    TEXT(
        "format", 'f', format,
        "top, tree, folded, html, svg, dot or json; for report also speedscope, perf-script, pprof "
        "or profgen",
        "NAME"),
    ONCE("output", 'o', path, "Write to PATH, whose extension sets the format; with --by, a folder",
         "PATH"),
    ONCE("by", 0, by, "Split by a label, such as process, thread, tid or unit, or by binary",
         "KEY"),
    ONCE("focus", 0, focus, "Only the stacks with a function that matches", "REGEX"),
    ONCE("ignore", 0, ignore, "Drop the stacks with a function that matches", "REGEX"),
    {"no-inline", 0, 0, G_OPTION_ARG_NONE, &options.no_inline,
     "Count inlined code as the function that it is in", NULL},
    {"no-kernel", 0, 0, G_OPTION_ARG_NONE, &options.no_kernel,
     "Count time in the kernel as the user function that entered it", NULL},
    {"lines", 0, 0, G_OPTION_ARG_NONE, &options.lines, "Give each source line its own row", NULL},
    {"invert", 0, 0, G_OPTION_ARG_NONE, &options.invert,
     "Start from the innermost functions, and go to their callers (tree, folded, svg)", NULL},
    TEXT("sort", 0, sort, "Order the table by self or by total", "COLUMN"),
    {"limit", 'n', 0, G_OPTION_ARG_INT, &options.limit,
     "Show at most N functions, or all for 0 (top, dot, json)", "N"},
    {"min-percent", 0, 0, G_OPTION_ARG_DOUBLE, &options.min_percent,
     "Leave out functions below P percent (tree, dot; default 0.5)", "P"},
    {"min-edge-percent", 0, 0, G_OPTION_ARG_DOUBLE, &options.min_edge_percent,
     "Leave out calls below P percent (dot; default 0.5)", "P"},
    {0},
};

const GOptionEntry selection_option_entries[] = {
    {"where", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.filter.where,
     "Only the samples whose label KEY is exactly VALUE; may be repeated", "KEY=VALUE"},
    ONCE("process", 0, filter.process, "Only the processes with this name or title", "NAME"),
    {"pid", 0, OPTION_ONCE, G_OPTION_ARG_INT, &options.filter.pid, "Only this process", "PID"},
    ONCE("thread", 0, filter.thread, "Only the threads with this name", "NAME"),
    ONCE("cgroup", 0, filter.cgroup, "Only this cgroup and those below it", "PATH"),
    ONCE("unit", 0, filter.unit, "Only this systemd unit", "NAME"),
    ONCE("container", 0, filter.container, "Only the container whose ID starts with this", "ID"),
    ONCE("state", 0, filter.state, "Only running, runnable, asleep or uninterruptible time",
         "STATE"),
    TEXT("from", 0, from, "In a timeline, start at TIME: 1.5s into it, or a date in RFC 3339",
         "TIME"),
    TEXT("to", 0, to, "In a timeline, end at TIME", "TIME"),
    ONCE("hide", 0, hide, "Take out the functions that match; their callers get their time",
         "REGEX"),
    TEXT("frames", 0, frames,
         "For Python, Java and the like: show both kinds of frame (mixed), language or native",
         "WHICH"),
    {"wakers", 0, 0, G_OPTION_ARG_NONE, &options.wakers,
     "Continue each wait's stack with the stack that ended it", NULL},
    ONCE("sample-type", 0, sample_type,
         "Which measure to show, such as alloc_space in a heap profile", "TYPE"),
    {0},
};

static bool compile(const char *option, const char *pattern, GRegex **regex, GError **error)
{
    if (!pattern)
        return true;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GRegex) alone = g_regex_new(pattern, 0, 0, &cause);
    if (!alone)
        return fail_usage(error, "%s: %s; start with \\Q to match plain text", option,
                          cause->message);
    /* A name pasted from a report, such as parse(char*), does not match itself as a pattern. */
    g_autofree char *name = g_regex_escape_string(pattern, -1);
    g_autofree char *either = g_strdup_printf("^%s$|%s", name, pattern);
    *regex = g_regex_new(either, G_REGEX_OPTIMIZE, 0, NULL) ?: g_steal_pointer(&alone);
    return true;
}

static bool is_percentage(double value)
{
    return value >= 0 && value <= 100;
}

bool selection_options_prepare(enum frame_choice by_default, GError **error)
{
    options.frame_choice = by_default;
    return frame_choice_parse(options.frames, &options.frame_choice, error) &&
           filter_check_where(&options.filter, error) &&
           compile("--hide", options.hide, &options.hidden, error);
}

bool report_options_prepare(struct publication *publication, unsigned needed, GError **error)
{
    const char *sort = options.sort ?: "self";
    bool by_total = g_ascii_strcasecmp(sort, "total") == 0;
    *publication = (struct publication){
        .path = options.path ?: "-",
        .by = options.by,
        .view = {.no_inline = options.no_inline,
                 .no_kernel = options.no_kernel,
                 .lines = options.lines,
                 .inverted = options.invert},
        .report = {.order = by_total ? ORDER_TOTAL : ORDER_SELF,
                   .limit = options.limit,
                   .min_percent = options.min_percent,
                   .min_edge_percent = options.min_edge_percent},
    };
    if (!by_total && g_ascii_strcasecmp(sort, "self") != 0)
        return fail_usage(error, "--sort takes self or total, not '%s'", sort);
    if (!is_percentage(options.min_percent) || !is_percentage(options.min_edge_percent))
        return fail_usage(error, "--min-percent and --min-edge-percent take 0 to 100");
    if (options.limit < -1)
        return fail_usage(error, "--limit takes a number of functions, or 0 for all");

    const char *file = path_is_folder(publication->path) ? NULL : options.path;
    publication->format =
        format_choose(options.format, file, needed | (options.invert ? FORMAT_INVERTS : 0), error);
    if (!publication->format)
        return false;
    unsigned traits = publication->format->traits;
    /* These two act on the frames that were chosen, so with them the choice is final. */
    options.keeps_every_frame = traits & FORMAT_SWITCHES && !options.hide &&
                                !(options.by && !g_ascii_strcasecmp(options.by, GROUP_BY_BINARY));
    return selection_options_prepare(traits & FORMAT_CAPTURE     ? FRAMES_ALL
                                     : traits & FORMAT_OF_BINARY ? FRAMES_NATIVE
                                                                 : FRAMES_MIXED,
                                     error) &&
           compile("--focus", options.focus, &publication->view.focus, error) &&
           compile("--ignore", options.ignore, &publication->view.ignore, error);
}

void publication_clear(struct publication *publication)
{
    g_clear_pointer(&publication->view.focus, g_regex_unref);
    g_clear_pointer(&publication->view.ignore, g_regex_unref);
    struct page_options *page = &publication->report.page;
    g_clear_pointer(&page->filters, g_free);
    for (enum frame_choice choice = 0; choice < FRAME_CHOICE_COUNT; choice++)
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
            g_clear_pointer(&page->stacks[choice][side], g_free);
}

char *newest_capture(GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, error);
    if (!folder)
        return NULL;
    char *newest = NULL;
    int64_t newest_ns = INT64_MIN;
    for (const char *name; (name = g_dir_read_name(folder));) {
        struct stat status;
        if (!g_str_has_suffix(name, ".pb.gz") || stat(name, &status) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        int64_t modified_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        if (modified_ns > newest_ns) {
            newest_ns = modified_ns;
            g_free(newest);
            newest = g_strdup(name);
        }
    }
    if (newest)
        notice("reading %s", newest);
    else
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "no capture (*.pb.gz) is in this folder; name one, or run `unspool record`");
    return newest;
}

struct reading {
    const char *path;
    struct profile *profile;
    GError *error;
};

static void *read_capture(void *context)
{
    struct reading *reading = context;
    reading->profile = capture_read_type(reading->path, options.sample_type, &reading->error);
    return NULL;
}

static bool show_wakers(struct profile *profile, const char *path, GError **error)
{
    if (profile->samples->len && !profile_has_wakers(profile))
        return fail(error, "%s has no wakers: it was not recorded with --wakers, or no wait ended",
                    path);
    profile_join_wakers(profile);
    return true;
}

bool report_read(const char *path, struct profile **profile, const char *second_path,
                 struct profile **second_profile, GError **error)
{
    struct reading sides[SIDE_COUNT] = {{.path = path}, {.path = second_path}};
    for (enum side side = BEFORE; side < SIDE_COUNT && sides[side].path; side++)
        if (options.path && output_would_replace(options.path, sides[side].path))
            return fail_usage(error, "-o would replace the capture %s", sides[side].path);
    bool symbolizes =
        symbol_options.debug_dirs || symbol_options.debug_files || symbol_options.debuginfod_url;
    if (symbolizes && !workers_init(error))
        return false;

    /* Only files are read at once: an error must not wait for a pipe to end. */
    bool at_once = second_path && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
                   g_file_test(second_path, G_FILE_TEST_IS_REGULAR);
    GThread *second = at_once ? g_thread_try_new("read", read_capture, &sides[AFTER], NULL) : NULL;
    read_capture(&sides[BEFORE]);
    if (second)
        g_thread_join(second);
    else if (second_path && sides[BEFORE].profile)
        read_capture(&sides[AFTER]);
    *profile = sides[BEFORE].profile;
    if (second_path)
        *second_profile = sides[AFTER].profile;
    if (sides[BEFORE].error || sides[AFTER].error) {
        g_propagate_error(error, sides[BEFORE].error ?: g_steal_pointer(&sides[AFTER].error));
        g_clear_error(&sides[AFTER].error);
        return false;
    }
    symbol_options.show_progress = isatty(STDERR_FILENO);
    for (enum side side = BEFORE; side < SIDE_COUNT && sides[side].profile; side++) {
        if (symbolizes)
            symbolize_profile(sides[side].profile, &symbol_options);
        if (!options.keeps_every_frame)
            profile_keep_frames(sides[side].profile, options.frame_choice);
        if (options.wakers && !show_wakers(sides[side].profile, sides[side].path, error))
            return false;
        if (options.hidden)
            profile_hide_functions(sides[side].profile, options.hidden);
    }
    return true;
}

bool report_check_comparable(const struct profile *profile, const char *path, GError **error)
{
    return !profile_is_difference(profile) ||
           fail(error, "%s is a difference already; `unspool report` shows it", path);
}

/* Leaves @time_ns alone if @text is NULL. */
static bool parse_time(const struct profile *profile, const char *text, int64_t *time_ns,
                       GError **error)
{
    if (!text)
        return true;
    if (!profile_is_timeline(profile))
        return fail(error, "--from and --to need the times that `unspool record --timeline` keeps");

    int64_t start_ns = profile->start_ns ?: profile_sample(profile, 0)->time_ns, time_ms;
    if (times_parse_duration(text, &time_ms, NULL))
        *time_ns = start_ns + time_ms * MILLISECOND_NS;
    else if (times_parse_moment(text,
                                (start_ns + profile->duration_ns) / MILLISECOND_NS + SECOND_MS,
                                &time_ms, NULL))
        *time_ns = CLAMP(time_ms, 1, INT64_MAX / MILLISECOND_NS) * MILLISECOND_NS;
    else
        return fail_usage(error, "'%s' is not a time such as 1.5s, 200ms or 2027-01-31T12:00:00Z",
                          text);
    return true;
}

/* So that a heading, and --normalize duration, go by the part that was selected. */
static void narrow_span(struct profile *profile, const struct profile_filter *filter)
{
    int64_t start_ns = MAX(profile->start_ns, filter->since_ns);
    int64_t end_ns = MIN(profile->start_ns + profile->duration_ns, filter->until_ns ?: INT64_MAX);
    if (!profile->start_ns || end_ns <= start_ns)
        return;
    profile->start_ns = start_ns;
    profile->duration_ns = end_ns - start_ns;
}

GArray *report_select(struct profile *profile, GError **error)
{
    struct profile_filter filter = options.filter;
    if (!parse_time(profile, options.from, &filter.since_ns, error) ||
        !parse_time(profile, options.to, &filter.until_ns, error))
        return NULL;
    if (options.from || options.to)
        profile_clip_waits(profile, &filter);
    GArray *samples = profile_select(profile, &filter);
    if (samples->len && (options.from || options.to))
        narrow_span(profile, &filter);
    return samples;
}

static void prepare_page(struct publication *publication, const struct selection *sides)
{
    static const char *const not_filters[] = {"format", "output", "sort", "limit", NULL};
    struct page_options *page = &publication->report.page;
    g_autofree char *selecting = options_spell(selection_option_entries, not_filters);
    g_autofree char *showing = options_spell(report_option_entries, not_filters);
    page->filters = g_strstrip(g_strjoin(" ", selecting, showing, NULL));
    page->frames = options.frame_choice;
    for (enum side side = BEFORE;
         options.keeps_every_frame && side < SIDE_COUNT && sides[side].profile; side++) {
        /* It gains stacks, but none of its samples changes. */
        struct profile *profile = (struct profile *)sides[side].profile;
        uint32_t count = profile->stacks->len;
        for (enum frame_choice choice = FRAMES_MIXED; choice < FRAME_CHOICE_COUNT; choice++)
            page->stacks[choice][side] = profile_stacks_under(profile, count, choice);
        publication->view.stacks[side] = page->stacks[page->frames][side];
    }
}

bool report_publish(struct publication *publication, const struct selection sides[SIDE_COUNT],
                    GError **error)
{
    if (publication->format->traits & FORMAT_SWITCHES)
        prepare_page(publication, sides);
    return (!publication->by || grouping_check(&publication->by, sides, error)) &&
           publish(publication, sides, error);
}

bool report_fail_empty(const struct profile *profile, GError **error)
{
    if (!filter_check_names(profile, &options.filter, "the capture", error))
        return false;
    g_autoptr(GArray) at_any_time = profile_select(profile, &options.filter);
    if (!at_any_time->len)
        return fail(error, "no sample passes all of the filters at once");
    return fail(error, "no sample is in that time range; the capture lasts %.3f s",
                (double)profile->duration_ns / 1e9);
}
