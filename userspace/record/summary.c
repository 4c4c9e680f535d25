#include "record/summary.h"

#include "base/text.h"
#include "profile/frame_choice.h"
#include "profile/totals.h"
#include "profile/wakers.h"
#include "record/heap_summary.h"
#include "record/shortfalls.h"
#include "report/allocations.h"
#include "report/costs.h"
#include "report/display_names.h"
#include "report/units.h"
#include "report/view_builder.h"
#include "symbols/unnamed.h"

#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>

#define HOTTEST_ROWS 10
#define BINARY_COLUMNS 18
#define DEFAULT_COLUMNS 100

/* Rounded down, so that 100% means all. */
static double percent(double share)
{
    return floor(share * 1000) / 10;
}

static double named_share(const struct profile *profile)
{
    double frames = 0, named = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        const struct profile_stack *stack = profile_stack(profile, sample->stack);
        for (uint32_t depth = 0; depth < stack->depth; depth++) {
            uint32_t at = g_array_index(profile->frames, uint32_t, stack->first_frame + depth);
            if (location_is_named(profile, profile_location(profile, at)))
                named += (double)sample->count;
        }
        frames += (double)sample->count * stack->depth;
    }
    return frames > 0 ? named / frames : 1;
}

static int columns_of(FILE *stream)
{
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    return size.ws_col ?: DEFAULT_COLUMNS;
}

static void print_hottest(const struct view *view, FILE *stream)
{
    int used = fprintf(stream, "\n   Self   Total  %-*s  ", BINARY_COLUMNS, "Binary");
    fputs("Function\n", stream);

    g_autoptr(GArray) costs = costs_of_functions(view, ORDER_SELF);
    for (guint i = 0; i < MIN(costs->len, HOTTEST_ROWS); i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        if (cost->self.count == 0)
            break;
        g_autofree char *binary = name_fitted(cost->binary, BINARY_COLUMNS);
        g_autofree char *name =
            name_fitted(cost->name, MAX(columns_of(stream) - used, BINARY_COLUMNS));
        fprintf(stream, "%6.1f%% %6.1f%%  %s%*s  %s\n",
                view_percent(view, BEFORE, cost->self.weight[BEFORE]),
                view_percent(view, BEFORE, cost->total.weight[BEFORE]), binary,
                BINARY_COLUMNS - (int)g_utf8_strlen(binary, -1), "", name);
    }
}

static void print_quality(const struct profile *profile, const char *probes, FILE *stream)
{
    const struct profile_totals *totals = &profile->totals;
    fprintf(stream, "%.1f%% of stacks complete, %.1f%% of frames named, %" PRIu64 " lost.\n%s",
            percent(totals_complete_share(totals)), percent(named_share(profile)), totals->lost,
            probes);
}

static void print_heap(struct profile *profile, const char *probes, FILE *stream)
{
    heap_summary_count_samples(profile);
    heap_summary_print_totals(profile, stream);
    print_quality(profile, probes, stream);
    heap_summary_print_callers(profile, columns_of(stream), stream);
}

static void print_samples(const struct profile *profile, const char *probes, FILE *stream)
{
    const struct profile_totals *totals = &profile->totals;
    g_autofree char *type = text_printable(profile_string(profile, profile->type));
    /* The default view, so that `report` begins with the same rows. */
    autoptr(view) view = view_of(profile, NULL);
    fprintf(stream, "\nRecorded %" PRIu64 " sample%s in %.1f s (%s: %s).\n", totals_samples(totals),
            totals_samples(totals) == 1 ? "" : "s", (double)profile->duration_ns / 1e9, type,
            quantity_of(profile, view->sides[BEFORE].whole_weight).text);
    print_quality(profile, probes, stream);
    print_hottest(view, stream);
}

static void print_shortfalls(const GArray *shortfalls, FILE *stream)
{
    for (guint i = 0; i < shortfalls->len; i++) {
        const struct shortfall *shortfall = &g_array_index(shortfalls, struct shortfall, i);
        g_autofree char *cause = text_printable(shortfall->cause);
        g_autofree char *remedy = text_printable(shortfall->remedy);
        fprintf(stream, "%s* %s\n", i ? "" : "\n", cause);
        if (*remedy)
            fprintf(stream, "  -> %s\n", remedy);
    }
}

static void print_next_steps(const struct profile *profile, const char *path, FILE *stream)
{
    const char *wakers = profile_has_wakers(profile) ? " --wakers" : "";
    fprintf(stream, "\nSaved %s\n", path);
    bool has_language = false;
    for (guint i = 0; i < profile->mappings->len; i++)
        has_language |= profile_mapping_is_language(profile, i);
    if (has_language)
        fprintf(stream, "Without native frames: unspool report %s%s --frames language\n", path,
                wakers);
    if (*wakers || g_str_equal(profile_string(profile, profile->type), "off-cpu"))
        fprintf(stream, "To tell idle threads from stuck ones: unspool report %s --by thread\n",
                path);
    fprintf(stream, "For a flame graph: unspool report %s%s -o profile.html\n", path, wakers);
}

void summary_print(struct profile *profile, enum profile_origin origin, const char *capture_path,
                   const char *probes, FILE *stream)
{
    if (heap_interval_of(profile))
        heap_summary_count_samples(profile);
    /* A walk can end in any frame, but only the frames that are shown need names. */
    g_autoptr(GArray) shortfalls = shortfalls_find(profile, origin == ORIGIN_IMPORTED);
    profile_keep_frames(profile, FRAMES_MIXED);
    shortfalls_add_unnamed(profile, shortfalls);
    if (totals_samples(&profile->totals) == 0)
        fprintf(stream, "\nRecorded no samples in %.1f s.\n%s", (double)profile->duration_ns / 1e9,
                probes ?: "");
    else if (heap_interval_of(profile))
        print_heap(profile, probes ?: "", stream);
    else
        print_samples(profile, probes ?: "", stream);
    print_shortfalls(shortfalls, stream);

    g_autofree char *path = text_printable(capture_path);
    if (!g_str_equal(path, "-"))
        print_next_steps(profile, path, stream);
}
