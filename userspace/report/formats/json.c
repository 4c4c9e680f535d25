/* The table of functions, for programs. docs/reports.md describes the fields. */
#include "report/display_names.h"
#include "report/format.h"

#include <inttypes.h>
#include <math.h>

static void put_text(const struct report *report, const char *key, const char *untrusted)
{
    g_autofree char *printable = name_printable(untrusted);
    g_autofree char *quoted = name_as_json(printable);
    fprintf(report->stream, "\"%s\": %s, ", key, quoted);
}

static void put_tally(const struct report *report, const char *key, const struct tally *tally)
{
    if (!report->view->comparing) {
        fprintf(report->stream, "\"%s\": %" PRId64, key, tally->weight[BEFORE]);
        return;
    }
    fprintf(report->stream,
            "\"%s\": {\"before\": %" PRId64 ", \"after\": %" PRId64 ", \"change\": %" PRId64
            ", \"noise\": %.0f, \"beyond_noise\": %s}",
            key, tally->weight[BEFORE], tally->weight[AFTER], tally_change(tally),
            floor(NOISE_DEVIATIONS * sqrt(tally->variance)),
            tally_is_noise(tally) ? "false" : "true");
}

static void put_side(const struct report *report, const char *key, const struct view_side *side)
{
    fprintf(report->stream,
            "  \"%s\": {\"total\": %" PRId64 ", \"incomplete\": %" PRId64 ", \"samples\": %" PRId64
            ", \"lost\": %" PRIu64 ", \"duration_ns\": %" PRId64 ", \"runs\": %u},\n",
            key, side->whole_weight, side->incomplete_weight, side->whole_count,
            side->profile->totals.lost, side->profile->duration_ns, side->runs);
}

static void put_function(const struct report *report, const struct function_cost *cost)
{
    uint32_t flags = view_function(report->view, cost->function)->flags;
    fputs("\n    {", report->stream);
    put_text(report, "name", cost->name);
    put_text(report, "binary", cost->binary);
    put_text(report, "kind", flags & VIEW_KERNEL ? "kernel" : flags & VIEW_JIT ? "jit" : "native");
    put_tally(report, "self", &cost->self);
    fputs(", ", report->stream);
    put_tally(report, "total", &cost->total);
    fputc('}', report->stream);
}

void write_json(const struct report *report)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    fputs("{\n  ", report->stream);
    if (report->group)
        put_text(report, "group", report->group);
    put_text(report, "type", profile_string(profile, profile->type));
    put_text(report, "unit", profile_string(profile, profile->unit));
    put_tally(report, "total", &view->shown);
    fputs(",\n", report->stream);
    put_side(report, view->comparing ? "before" : "capture", &view->sides[BEFORE]);
    if (view->comparing)
        put_side(report, "after", &view->sides[AFTER]);
    if (report->fail_above && !report->group)
        fprintf(report->stream, "  \"gate\": {\"fail_above\": %g, \"failed\": %s},\n",
                *report->fail_above,
                tally_grew_by(&view->shown, *report->fail_above) ? "true" : "false");

    g_autoptr(GArray) costs = costs_of_functions(view, report->order);
    guint rows = report->limit > 0 ? MIN((guint)report->limit, costs->len) : costs->len;
    fputs("  \"functions\": [", report->stream);
    for (guint i = 0; i < rows; i++) {
        fputs(i ? "," : "", report->stream);
        put_function(report, &g_array_index(costs, struct function_cost, i));
    }
    fputs("\n  ]\n}\n", report->stream);
}
