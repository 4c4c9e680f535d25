/* speedscope's own JSON: a "sampled" profile for each group, in time order if there are times. */
#include "report/display_names.h"
#include "report/format.h"
#include "report/units.h"

#include <inttypes.h>

struct lane {
    uint32_t group; /* its frame, or INTERN_NONE */
    int64_t weight;
    GArray *samples; /* struct timed_sample */
};

static void clear_lane(void *lane)
{
    g_array_unref(((struct lane *)lane)->samples);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static GArray *split_into_lanes(const struct view *view)
{
    g_autoptr(GArray) samples = samples_in_time_order(view);
    GArray *lanes = array_of(struct lane);
    g_array_set_clear_func(lanes, clear_lane);
    struct intern_index index = {0};
    for (guint i = 0; i < samples->len; i++) {
        const struct timed_sample *timed = &g_array_index(samples, struct timed_sample, i);
        uint32_t first = timed_frames(view, samples, i)[0];
        struct lane key = {.group =
                               view_frame(view, first)->flags & VIEW_GROUP ? first : INTERN_NONE};
        uint32_t position = intern_row(&index, lanes, &key, sizeof(key.group));
        struct lane *lane = &g_array_index(lanes, struct lane, position);
        lane->samples =
            g_array_append_vals(lane->samples ?: array_of(struct timed_sample), timed, 1);
        lane->weight += timed->sample->weight;
    }
    intern_index_clear(&index);
    /* speedscope refuses a file with no profile. */
    if (!lanes->len) {
        struct lane empty = {INTERN_NONE, 0, array_of(struct timed_sample)};
        g_array_append_val(lanes, empty);
    }
    g_array_sort(lanes, heaviest_first);
    return lanes;
}

/* Every frame of every sample is a number, and printf() would take most of the time. */
static void write_number(FILE *stream, uint32_t number)
{
    char digits[10], *at = digits;
    do
        *at++ = (char)('0' + number % 10);
    while (number /= 10);
    while (at > digits)
        putc_unlocked(*--at, stream);
}

static void write_lane(const struct report *report, const struct lane *lane)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    const struct timed_sample *samples = (const struct timed_sample *)lane->samples->data;
    FILE *stream = report->stream;
    uint32_t skipped = lane->group != INTERN_NONE;
    g_autofree char *name =
        name_as_json(skipped ? view_frame_name(view, lane->group) : report->title);
    bool known_unit = unit_nanoseconds(profile) || unit_is_bytes(profile);
    fprintf(stream,
            "{\"type\":\"sampled\",\"name\":%s,\"unit\":\"%s\",\"startValue\":0,"
            "\"endValue\":%" PRId64 ",\n\"samples\":[",
            name, known_unit ? profile_string(profile, profile->unit) : "none", lane->weight);
    for (guint i = 0; i < lane->samples->len; i++) {
        const uint32_t *frames = timed_frames(view, lane->samples, i);
        uint32_t depth = samples[i].path.length, first = depth > 1 ? skipped : 0;
        fputs_unlocked(i ? ",\n[" : "[", stream);
        for (uint32_t j = first; j < depth; j++) {
            write_number(stream, frames[j]);
            putc_unlocked(j + 1 < depth ? ',' : ']', stream);
        }
    }
    fputs("],\n\"weights\":[", stream);
    for (guint i = 0; i < lane->samples->len; i++)
        fprintf(stream, "%s%" PRId64, i ? "," : "", samples[i].sample->weight);
    fputs("]}", stream);
}

void write_speedscope(const struct report *report)
{
    const struct view *view = report->view;
    g_autofree char *title = name_as_json(report->title);
    fprintf(report->stream,
            "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
            "\"exporter\":\"unspool@" UNSPOOL_VERSION "\",\"name\":%s,\"activeProfileIndex\":0,\n"
            "\"shared\":{\"frames\":[",
            title);
    for (uint32_t frame = 0; frame < view->frames->len; frame++) {
        g_autoptr(GString) text = frame_with_suffixes(view, frame);
        g_autofree char *name = name_as_json(text->str);
        fprintf(report->stream, "%s\n{\"name\":%s}", frame ? "," : "", name);
    }

    fputs("]},\n\"profiles\":[", report->stream);
    g_autoptr(GArray) lanes = split_into_lanes(view);
    for (guint i = 0; i < lanes->len; i++) {
        fputs(i ? ",\n" : "\n", report->stream);
        write_lane(report, &g_array_index(lanes, struct lane, i));
    }
    fputs("]}\n", report->stream);
}
