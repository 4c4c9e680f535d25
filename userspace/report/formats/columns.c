#include "report/formats/columns.h"

#include "report/display_names.h"
#include "report/units.h"

#include <string.h>

#define MIN_NAME_COLUMNS 40

/* Counts are exact, so the largest decides. */
static int value_width(const struct view *view)
{
    const struct profile *profile = view->sides[BEFORE].profile;
    if (unit_nanoseconds(profile) || unit_is_bytes(profile))
        return 8;
    return MAX(8, (int)strlen(quantity_of(profile, tally_size(&view->shown)).text) + 1);
}

static int write_change(const struct report *report, const struct tally *tally, int width)
{
    int64_t change = tally_change(tally);
    bool noise = tally_is_noise(tally);
    if (report->color)
        fputs(noise ? "\033[2m" : change > 0 ? "\033[31m" : "\033[32m", report->stream);
    int used = fprintf(report->stream, "%*s%c ", width,
                       quantity_of_change(report->view->sides[BEFORE].profile, change).text,
                       noise && change ? '~' : ' ');
    if (report->color)
        fputs("\033[0m", report->stream);
    return used;
}

int write_tally(const struct report *report, const struct tally *tally)
{
    const struct view *view = report->view;
    int width = value_width(view);
    int used = view->comparing ? write_change(report, tally, width) : 0;
    for (enum side side = BEFORE; side <= view->comparing; side++)
        used += fprintf(report->stream, "%*s %6.2f%% ", width,
                        quantity_of(view->sides[side].profile, tally->weight[side]).text,
                        view_percent(view, side, tally->weight[side]));
    return used;
}

int write_tally_heading(const struct report *report, const char *name)
{
    int width = value_width(report->view);
    if (!report->view->comparing)
        return fprintf(report->stream, "%*s %6s%% ", width, name, name);
    return fprintf(report->stream, "%*s  %*s %7s %*s %7s ", width, name, width, "before", "%",
                   width, "after", "%");
}

void write_last_column(const struct report *report, int used, const char *name)
{
    g_autofree char *fitted = NULL;
    if (report->terminal_columns)
        fitted = name_fitted(name, MAX(report->terminal_columns - used, MIN_NAME_COLUMNS));
    fputs(fitted ?: name, report->stream);
    fputc('\n', report->stream);
}
