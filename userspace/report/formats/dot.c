/* A call graph for Graphviz: one box for each function that matters, one arrow for each call. */
#include "report/display_names.h"
#include "report/format.h"
#include "report/formats/palette.h"
#include "report/units.h"

#include <math.h>

#define DEFAULT_NODES 80
#define NAME_COLUMNS 60
#define TOOLTIP_COLUMNS 500

/* Graphviz gives meanings to backslashes and to HTML entities, even in a plain string. */
static void write_escaped(FILE *stream, const char *printable, int columns)
{
    g_autofree char *fitted = name_fitted(printable, columns);
    for (const char *at = fitted; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', stream);
        fputc(*at, stream);
        if (*at == '&')
            fputs("amp;", stream);
    }
}

/*
 * By total alone, the long chain that leads to the work would crowd out the work. A function is of
 * interest for what it spends itself, for where stacks part or meet in it, and for its change.
 */
static double *rate_functions(const struct view *view, const GArray *costs, const bool *candidates)
{
    g_autofree int64_t *heaviest_in = g_new0(int64_t, view->functions->len);
    g_autofree int64_t *heaviest_out = g_new0(int64_t, view->functions->len);
    g_autoptr(GArray) calls = costs_of_calls(view, candidates);
    for (guint i = calls->len; i-- > 0;) {
        const struct call_cost *call = &g_array_index(calls, struct call_cost, i);
        heaviest_in[call->callee] = heaviest_out[call->caller] = tally_size(&call->total);
    }

    double *interest = g_new0(double, view->functions->len);
    for (guint i = 0; i < costs->len; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        double total = (double)tally_size(&cost->total);
        double parting = total - (double)heaviest_out[cost->function];
        double meeting = total - (double)heaviest_in[cost->function];
        double change = view->comparing ? 8 * fabs((double)tally_change(&cost->self)) +
                                              fabs((double)tally_change(&cost->total)) / 8
                                        : 0;
        interest[cost->function] =
            2 * (double)tally_size(&cost->self) + parting + meeting / 2 + total / 100 + change;
    }
    return interest;
}

static int most_interesting_first(const void *left, const void *right, void *interest)
{
    double a = ((double *)interest)[((const struct function_cost *)left)->function];
    double b = ((double *)interest)[((const struct function_cost *)right)->function];
    return (a < b) - (a > b);
}

static double share_of(const struct view *view, const struct tally *tally)
{
    return (double)tally_size(tally) / (double)tally_size(&view->shown);
}

static void write_node(const struct report *report, const struct function_cost *cost)
{
    const struct view *view = report->view;
    g_autofree char *total = describe_tally(view, &cost->total);
    g_autofree char *self = describe_tally(view, &cost->self);
    uint32_t color = view->comparing ? color_of_change(&cost->total)
                                     : color_of_heat(share_of(view, &cost->total));
    fprintf(report->stream, "  f%u [label=\"", cost->function);
    write_escaped(report->stream, cost->name, NAME_COLUMNS);
    fprintf(report->stream, "\\ntotal %s\\nself %s\", tooltip=\"", total, self);
    write_escaped(report->stream, cost->name, TOOLTIP_COLUMNS);
    fprintf(report->stream, "\", fillcolor=\"#%06x\", fontsize=%.0f%s];\n", color,
            10 + 16 * sqrt(share_of(view, &cost->self)),
            view_function(view, cost->function)->flags & VIEW_KERNEL
                ? ", style=\"filled,rounded\", color=\"#2f6fc0\""
                : "");
}

static void write_edge(const struct report *report, const struct call_cost *call)
{
    const struct view *view = report->view;
    g_autofree char *label = describe_tally(view, &call->total);
    fprintf(report->stream, "  f%u -> f%u [label=\" %s\", penwidth=%.1f, weight=%.0f%s];\n",
            call->caller, call->callee, label, 1 + 5 * share_of(view, &call->total),
            1 + 99 * share_of(view, &call->total), call->indirect ? ", style=dashed" : "");
}

/* Groups become roots. The reasons why stacks are incomplete call nothing, so they are left out. */
static void write_groups(const struct report *report, bool *included)
{
    const struct view *view = report->view;
    g_autofree struct tally *totals = g_new0(struct tally, view->functions->len);
    for (uint32_t path = 0; path < view->paths->len; path++)
        tally_add(&totals[view_frame(view, view_path(view, path)[0])->function],
                  view_tally(view, path));
    for (uint32_t i = 0; i < view->functions->len; i++) {
        if (!(view_function(view, i)->flags & VIEW_GROUP) ||
            tally_size(&totals[i]) < report_threshold(report, report->min_percent))
            continue;
        included[i] = true;
        g_autofree char *total = describe_tally(view, &totals[i]);
        fprintf(report->stream, "  f%u [shape=folder, fillcolor=\"#dcdee2\", label=\"", i);
        write_escaped(report->stream, view_string(view, view_function(view, i)->name),
                      NAME_COLUMNS);
        fprintf(report->stream, "\\n%s\"];\n", total);
    }
}

static void write_functions(const struct report *report, bool *included)
{
    const struct view *view = report->view;
    g_autoptr(GArray) costs = costs_of_functions(view, ORDER_TOTAL);
    g_autofree bool *candidates = g_new0(bool, view->functions->len);
    for (guint i = 0; i < costs->len; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        candidates[cost->function] =
            tally_size(&cost->total) >= report_threshold(report, report->min_percent);
    }
    g_autofree double *interest = rate_functions(view, costs, candidates);
    g_array_sort_with_data(costs, most_interesting_first, interest);

    int room = report->limit < 0 ? DEFAULT_NODES : report->limit ?: INT_MAX;
    for (guint i = 0; i < costs->len && room; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        if (!candidates[cost->function])
            continue;
        included[cost->function] = true;
        write_node(report, cost);
        room--;
    }
}

static void write_caption(const struct report *report)
{
    fputs("  labelloc=t; labeljust=l; fontname=\"sans-serif\"; label=\"", report->stream);
    write_escaped(report->stream, report->title, TOOLTIP_COLUMNS);
    for (enum side side = BEFORE; side <= report->view->comparing; side++) {
        g_autofree char *line = describe_side(report->view, side);
        fputs("\\l", report->stream);
        write_escaped(report->stream, line, TOOLTIP_COLUMNS);
    }
    fputs("\\lA dashed arrow passes through functions that are left out.\\l\";\n", report->stream);
}

void write_dot(const struct report *report)
{
    const struct view *view = report->view;
    fputs("digraph profile {\n"
          "  node [shape=box, style=filled, fontname=\"sans-serif\"];\n"
          "  edge [fontname=\"sans-serif\", fontsize=9, color=\"#555555\"];\n",
          report->stream);
    write_caption(report);

    g_autofree bool *included = g_new0(bool, view->functions->len);
    write_groups(report, included);
    write_functions(report, included);

    /* Each function keeps its heaviest caller, however light, so that none floats free. */
    g_autofree bool *has_caller = g_new0(bool, view->functions->len);
    g_autoptr(GArray) calls = costs_of_calls(view, included);
    for (guint i = 0; i < calls->len; i++) {
        const struct call_cost *call = &g_array_index(calls, struct call_cost, i);
        if (!has_caller[call->callee] ||
            tally_size(&call->total) >= report_threshold(report, report->min_edge_percent))
            write_edge(report, call);
        has_caller[call->callee] |= call->caller != call->callee;
    }
    fputs("}\n", report->stream);
}
