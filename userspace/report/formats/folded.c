/* One line for each stack: its frames, joined by ';', then its weight on each side. */
#include "report/call_tree.h"
#include "report/format.h"
#include "report/units.h"

#include <inttypes.h>

static GString *render_frame(const struct view *view, uint32_t frame)
{
    GString *text = frame_with_suffixes(view, frame);
    g_strdelimit(text->str, ";", ':');
    return g_string_append_c(text, ';');
}

/* Frequent events are subsampled, and a counter's period varies. */
static bool samples_weigh_alike(const struct view *view)
{
    int64_t each = view->sides[BEFORE].whole_weight / view->sides[BEFORE].whole_count;
    for (guint i = 0; i < view->entries->len; i++) {
        const struct tally *tally = &view_entry(view, i)->tally;
        if ((double)tally->weight[BEFORE] != (double)each * (double)tally->count)
            return false;
    }
    return true;
}

/* Counts compare only at one rate. Two profiles may have two, and one with no period has several.
 */
static bool counts_samples(const struct view *view)
{
    const struct profile *profile = view->sides[BEFORE].profile;
    return !view->comparing && profile->period && view->sides[BEFORE].whole_count &&
           (g_str_equal(profile_string(profile, profile->type), "cpu") ||
            (g_str_equal(profile_string(profile, profile->unit), "count") &&
             samples_weigh_alike(view)));
}

void write_folded(const struct report *report)
{
    const struct view *view = report->view;
    autoptr(rendered_frames) rendered = frames_rendered(view, render_frame);
    g_autofree struct sorted_path *paths = paths_sorted(view);
    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GArray) length_at_depth = array_of(gsize);
    bool counts = counts_samples(view);
    int64_t nanoseconds = unit_nanoseconds(view->sides[BEFORE].profile);

    for (uint32_t place = 0; place < view->paths->len; place++) {
        const struct sorted_path *path = &paths[place];
        const uint32_t *frames = sorted_frames(view, paths, place);
        prefetch_rendered(rendered, frames + path->shared, path->frames.length - path->shared);
        gsize *lengths = (gsize *)g_array_set_size(length_at_depth, path->frames.length + 1)->data;
        g_string_truncate(line, lengths[path->shared]);
        for (uint32_t i = path->shared; i < path->frames.length; i++) {
            const char *text = rendered->text + rendered->starts[frames[i]];
            lengths[i + 1] =
                g_string_append_len(line, text, (gssize)rendered_size(rendered, frames[i]))->len;
        }
        fwrite_unlocked(line->str, 1, line->len - 1, report->stream);
        const struct tally *tally = view_tally(view, path->path);
        for (enum side side = BEFORE; side <= view->comparing; side++)
            if (counts || !nanoseconds)
                fprintf(report->stream, " %" PRId64, counts ? tally->count : tally->weight[side]);
            else
                fprintf(report->stream, " %.0f", (double)tally->weight[side] * nanoseconds / 1000);
        putc_unlocked('\n', report->stream);
    }
}
