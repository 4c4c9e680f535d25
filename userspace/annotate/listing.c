#include "annotate/listing.h"

#include "report/display_names.h"
#include "report/units.h"

#define HOT_PERCENT 10

static double percent_of(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

void listing_write_title(const struct listing *listing)
{
    const struct subject *subject = listing->subject;
    g_autofree char *type =
        name_printable(profile_string(subject->profile, subject->profile->type));
    fprintf(listing->stream, listing->color ? "\033[1m%s\033[0m\n" : "%s\n", subject->name);
    fprintf(listing->stream, "Self %s (%.2f%%), total %s (%.2f%%), of %s (%s)\n",
            quantity_of(subject->profile, subject->self).text,
            percent_of(subject->self, subject->whole),
            quantity_of(subject->profile, subject->total).text,
            percent_of(subject->total, subject->whole),
            quantity_of(subject->profile, subject->whole).text, type);
}

void listing_write_heading(const struct listing *listing, const char *place, const char *rest)
{
    fprintf(listing->stream, "\n%s\n%8s %8s %6s  %s\n", place, "Self", "Total", "Share", rest);
}

void listing_write_row(const struct listing *listing, const struct row_cost *cost,
                       const char *format, ...)
{
    const struct subject *subject = listing->subject;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strchomp(g_strdup_vprintf(format, arguments));
    va_end(arguments);
    if (!cost || !cost->total) {
        fprintf(listing->stream, "%26s%s\n", "", text);
        return;
    }
    double percent = percent_of(cost->total, subject->total);
    bool is_red = listing->color && percent >= HOT_PERCENT;
    fprintf(listing->stream, "%s%8s %8s %5.1f%%  %s%s\n", is_red ? "\033[31m" : "",
            cost->self ? quantity_of(subject->profile, cost->self).text : "",
            quantity_of(subject->profile, cost->total).text, percent, text,
            is_red ? "\033[0m" : "");
}
