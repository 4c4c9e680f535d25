/* A table of functions, the most expensive or the most changed first. */
#include "report/display_names.h"
#include "report/formats/columns.h"

#define TERMINAL_ROWS 40
#define MAX_BINARY_COLUMNS 20

static int binary_columns(const GArray *costs, guint rows)
{
    glong widest = sizeof("Binary") - 1;
    for (guint i = 0; i < rows; i++)
        widest =
            MAX(widest, g_utf8_strlen(g_array_index(costs, struct function_cost, i).binary, -1));
    return (int)MIN(widest, MAX_BINARY_COLUMNS);
}

static int write_binary(const struct report *report, const char *binary, int columns)
{
    g_autofree char *fitted = name_fitted(*binary ? binary : "-", columns);
    fprintf(report->stream, "%s%*s  ", fitted, columns - (int)g_utf8_strlen(fitted, -1), "");
    return columns + 2;
}

void write_top(const struct report *report)
{
    g_autoptr(GArray) costs = costs_of_functions(report->view, report->order);
    int limit = report->limit >= 0 ? report->limit : report->terminal_columns ? TERMINAL_ROWS : 0;
    guint rows = limit ? MIN((guint)limit, costs->len) : costs->len;
    /* A comparison is wide already, and its functions may have moved between binaries. */
    bool comparing = report->view->comparing;
    int columns = binary_columns(costs, rows);

    write_heading(report);
    write_tally_heading(report, comparing ? "+/-Total" : "Self");
    write_tally_heading(report, comparing ? "+/-Self" : "Total");
    fputc(' ', report->stream);
    if (!comparing)
        write_binary(report, "Binary", columns);
    fputs("Function\n", report->stream);

    for (guint i = 0; i < rows; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        int used = write_tally(report, comparing ? &cost->total : &cost->self);
        used += write_tally(report, comparing ? &cost->self : &cost->total);
        used += fprintf(report->stream, " ");
        if (!comparing)
            used += write_binary(report, cost->binary, columns);
        write_last_column(report, used, cost->name);
    }
    if (rows < costs->len)
        fprintf(report->stream, "(%u more; -n 0 lists them all)\n", costs->len - rows);
}
