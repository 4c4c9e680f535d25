#include "report/format.h"

#include "report/display_names.h"
#include "report/units.h"

#include <math.h>
#include <string.h>

static const struct format formats[] = {
    {"top", {".txt"}, FORMAT_COMPARES | FORMAT_SECTIONS, write_top},
    {"tree", {".tree"}, FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED, write_tree},
    {"folded",
     {".folded", ".collapsed"},
     FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED,
     write_folded},
    {"html", {".html", ".htm"}, FORMAT_COMPARES | FORMAT_ROOTED, write_html},
    {"svg", {".svg"}, FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED, write_svg},
    {"dot", {".dot", ".gv"}, FORMAT_COMPARES, write_dot},
    {"speedscope",
     {".speedscope.json", ".json", ".speedscope"},
     FORMAT_ROOTED | FORMAT_LANES,
     write_speedscope},
    {"perf-script", {".perf", ".perf-script"}, FORMAT_NEEDS_TIMELINE, write_perf_script},
    {"pprof", {".pb.gz", ".pprof"}, FORMAT_BINARY | FORMAT_ALL_COLUMNS, write_pprof},
};

static bool has_extension(const struct format *format, const char *any_case)
{
    g_autofree char *path = g_ascii_strdown(any_case, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(format->extensions) && format->extensions[i]; i++)
        if (g_str_has_suffix(path, format->extensions[i]))
            return true;
    return false;
}

const struct format *format_of_path(const char *path)
{
    for (const struct format *format = formats; format < formats + G_N_ELEMENTS(formats); format++)
        if (has_extension(format, path))
            return format;
    return NULL;
}

const struct format *format_choose(const char *name, const char *path, unsigned needed,
                                   GError **error)
{
    if (!name && (!path || !strchr(name_of_file(path), '.')))
        name = "top";
    g_autoptr(GString) offered = g_string_new(NULL);
    for (const struct format *format = formats; format < formats + G_N_ELEMENTS(formats);
         format++) {
        if ((format->traits & needed) != needed)
            continue;
        if (name ? g_ascii_strcasecmp(name, format->name) == 0 : has_extension(format, path))
            return format;
        g_string_append_printf(offered, "%s%s", offered->len ? ", " : "", format->name);
    }
    if (name)
        error_set(error, UNSPOOL_ERROR_USAGE, "%s takes one of the formats %s, not '%s'",
                  needed & FORMAT_INVERTS ? "--invert" : "--format", offered->str, name);
    else
        error_set(error, UNSPOOL_ERROR_USAGE, "'%s' implies none of the formats %s; use --format",
                  path, offered->str);
    return NULL;
}

void write_heading(const struct report *report)
{
    const struct view *view = report->view;
    fprintf(report->stream, report->color ? "\033[1m%s\033[0m\n" : "%s\n", report->title);
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        g_autofree char *line = describe_side(view, side);
        const char *label = !view->comparing ? "" : side == BEFORE ? "Before: " : "After:  ";
        fprintf(report->stream, "%s%s\n", label, line);
    }
    if (view->comparing)
        fprintf(report->stream, "Change: %s; ~ marks a change that is within sampling noise\n",
                quantity_of_change(view->sides[BEFORE].profile, tally_change(&view->shown)).text);
    fputc('\n', report->stream);
}

GString *frame_with_suffixes(const struct view *view, uint32_t frame)
{
    static const struct {
        enum view_flag flag;
        const char *text;
    } suffixes[] = {
        {VIEW_INLINED, "_[i]"}, {VIEW_JIT, "_[j]"}, {VIEW_KERNEL, "_[k]"}, {VIEW_GUESSED, "_[?]"}};
    GString *text = g_string_new(view_frame_name(view, frame));
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (view_frame(view, frame)->flags & suffixes[i].flag)
            g_string_append(text, suffixes[i].text);
    return text;
}

int64_t report_threshold(const struct report *report, double percent)
{
    return MAX(1, llround(ceil((double)tally_size(&report->view->shown) * percent / 100)));
}

static void free_string(void *string)
{
    g_string_free(string, true);
}

GPtrArray *frames_rendered(const struct view *view,
                           GString *(*render)(const struct view *view, uint32_t frame))
{
    GPtrArray *rendered = g_ptr_array_new_full(view->frames->len, free_string);
    for (uint32_t frame = 0; frame < view->frames->len; frame++)
        g_ptr_array_add(rendered, render(view, frame));
    return rendered;
}

static int earliest_first(const void *left, const void *right)
{
    int64_t a = ((const struct timed_sample *)left)->sample->time_ns;
    int64_t b = ((const struct timed_sample *)right)->sample->time_ns;
    return (a > b) - (a < b);
}

GArray *samples_in_time_order(const struct view *view)
{
    const struct view_side *side = &view->sides[BEFORE];
    GArray *samples = array_of(struct timed_sample);
    bool in_order = true;
    int64_t last_ns = 0;
    for (guint i = 0; i < side->samples->len; i++) {
        uint32_t path = view_entry(view, g_array_index(side->sample_entries, uint32_t, i))->path;
        if (path == INTERN_NONE)
            continue;
        struct timed_sample timed = {
            profile_sample(side->profile, g_array_index(side->samples, uint32_t, i)),
            g_array_index(view->paths, struct word_run, path),
        };
        g_array_append_val(samples, timed);
        in_order &= timed.sample->time_ns >= last_ns;
        last_ns = timed.sample->time_ns;
    }
    if (!in_order)
        g_array_sort(samples, earliest_first);
    return samples;
}
