/* One line for each stack: its frames, joined by ';', then its weight on each side. */
#include "report/call_tree.h"
#include "report/format.h"
#include "report/units.h"

#include <inttypes.h>

static GString *render_frame(const struct view *view, uint32_t frame)
{
    GString *text = frame_with_suffixes(view, frame);
    g_strdelimit(text->str, ";", ':');
    return text;
}

/* Counts compare only at one rate. Two profiles may have two, and one with no period has several.
 */
static bool counts_samples(const struct view *view)
{
    const struct profile *profile = view->sides[BEFORE].profile;
    return !view->comparing && profile->period && view->sides[BEFORE].whole_count &&
           (g_str_equal(profile_string(profile, profile->type), "cpu") ||
            g_str_equal(profile_string(profile, profile->unit), "count"));
}

void write_folded(const struct report *report)
{
    const struct view *view = report->view;
    g_autoptr(GPtrArray) rendered = frames_rendered(view, render_frame);
    g_autoptr(GArray) paths = paths_sorted(view);
    bool counts = counts_samples(view);
    int64_t nanoseconds = unit_nanoseconds(view->sides[BEFORE].profile);

    for (guint i = 0; i < paths->len; i++) {
        uint32_t path = g_array_index(paths, uint32_t, i);
        const uint32_t *frames = view_path(view, path);
        for (uint32_t j = 0; j < view_depth(view, path); j++) {
            if (j)
                putc_unlocked(';', report->stream);
            put_rendered(rendered, frames[j], report->stream);
        }
        const struct tally *tally = view_tally(view, path);
        for (enum side side = BEFORE; side <= view->comparing; side++)
            if (counts || !nanoseconds)
                fprintf(report->stream, " %" PRId64, counts ? tally->count : tally->weight[side]);
            else
                fprintf(report->stream, " %.0f", (double)tally->weight[side] * nanoseconds / 1000);
        putc_unlocked('\n', report->stream);
    }
}
