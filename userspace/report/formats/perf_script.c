/* The text that `perf script -F +pid` prints, which Firefox Profiler and Perfetto read. */
#include "report/display_names.h"
#include "report/format.h"

#include <inttypes.h>
#include <string.h>

#define NS_PER_SECOND 1000000000

/*
 * The readers are particular. They cut a name at its last '+', so each ends in an offset. Firefox
 * drops a frame whose name starts with '(' or whose path holds a space, and knows the kernel by
 * path.
 */
static GString *render_frame(const struct view *view, uint32_t position)
{
    const struct view_frame *frame = view_frame(view, position);
    const struct profile *profile = view->sides[BEFORE].profile;
    uint64_t address = 0;
    const char *path = "";
    if (frame_is_code(frame->flags)) {
        const struct profile_location *location = profile_location(profile, frame->location);
        address = location->address;
        path = frame->flags & VIEW_KERNEL
                   ? "[kernel.kallsyms]"
                   : profile_string(profile, profile_mapping(profile, location->mapping)->path);
    }
    g_autofree char *file = g_strdelimit(name_printable(*path ? path : "[unknown]"), "() ", '_');
    const char *name = view_frame_name(view, position);
    GString *line = g_string_new(NULL);
    g_string_printf(line, "\t%16" PRIx64 " %s%s+0x0 (%s)\n", address, *name == '(' ? "::" : "",
                    name, file);
    return line;
}

/* A line that starts with a space would be read as a frame, '#' as a comment and '{' as JSON. */
static char *render_thread(const struct profile *profile, uint32_t set)
{
    const char *thread = labels_text(profile, set, LABEL_THREAD);
    g_autofree char *name =
        g_strstrip(name_printable(*thread ? thread : labels_text(profile, set, LABEL_PROCESS)));
    return g_strdup_printf("%s%s %" PRId64 "/%" PRId64 " [000]", strchr("#{", *name) ? "_" : "",
                           name, labels_number(profile, set, LABEL_PID),
                           labels_number(profile, set, LABEL_TID));
}

PREFETCHER read_ahead(const struct view *view, const struct rendered_frames *rendered,
                      const GArray *samples, guint place)
{
    if (place + 4 >= samples->len)
        return;
    const struct timed_sample *timed = &g_array_index(samples, struct timed_sample, place);
    const uint32_t *frames = (const uint32_t *)view->path_frames->data;
    prefetch_rendered_starts(rendered, frames + timed[4].path.first, timed[4].path.length);
    prefetch_rendered(rendered, frames + timed[2].path.first, timed[2].path.length);
}

void write_perf_script(const struct report *report)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    autoptr(rendered_frames) rendered = frames_rendered(view, render_frame);
    g_autoptr(GArray) samples = samples_in_time_order(view);
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const char *type = profile_string(profile, profile->type);
    g_autofree char *event = name_printable(g_str_equal(type, "cpu") ? "cpu-clock" : type);
    g_strdelimit(event, " ", '_');

    for (guint i = 0; i < samples->len; i++) {
        const struct timed_sample *timed = &g_array_index(samples, struct timed_sample, i);
        const struct profile_sample *sample = timed->sample;
        char *thread = g_hash_table_lookup(threads, GUINT_TO_POINTER(sample->labels));
        if (!thread) {
            thread = render_thread(profile, sample->labels);
            g_hash_table_insert(threads, GUINT_TO_POINTER(sample->labels), thread);
        }
        fprintf(report->stream, "%s %" PRId64 ".%06" PRId64 ": %" PRId64 " %s:\n", thread,
                sample->time_ns / NS_PER_SECOND, sample->time_ns % NS_PER_SECOND / 1000,
                sample->weight, event);
        const uint32_t *frames = timed_frames(view, samples, i);
        read_ahead(view, rendered, samples, i);
        for (uint32_t j = timed->path.length; j-- > 0;)
            put_rendered(rendered, frames[j], report->stream);
        putc_unlocked('\n', report->stream);
    }
}
