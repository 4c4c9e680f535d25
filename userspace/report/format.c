#include "report/format.h"

#include "base/memory.h"
#include "report/display_names.h"
#include "report/units.h"

#include <math.h>
#include <string.h>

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
        fprintf(report->stream, "Change: %s; ~ marks a change that is within %s\n",
                quantity_of_change(view->sides[BEFORE].profile, tally_change(&view->shown)).text,
                view->run_weights ? "the spread between runs" : "sampling noise");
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

struct rendered_frames *frames_rendered(const struct view *view,
                                        GString *(*render)(const struct view *view, uint32_t frame))
{
    size_t *starts = g_new(size_t, view->frames->len + 1);
    memory_use_huge_pages(starts, view->frames->len * sizeof(*starts));
    GString *all = g_string_new(NULL);
    starts[0] = 0;
    for (uint32_t frame = 0; frame < view->frames->len; frame++) {
        g_autoptr(GString) text = render(view, frame);
        size_t room = all->allocated_len;
        starts[frame + 1] = g_string_append_len(all, text->str, (gssize)text->len)->len;
        if (all->allocated_len != room)
            memory_use_huge_pages(all->str, all->allocated_len);
    }
    struct rendered_frames rendered = {g_string_free(all, false), starts};
    return g_memdup2(&rendered, sizeof(rendered));
}

void rendered_frames_free(struct rendered_frames *rendered)
{
    g_free(rendered->text);
    g_free(rendered->starts);
    g_free(rendered);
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
