#include "base/times.h"

#include <math.h>
#include <string.h>
#include <time.h>

#define LONGEST_MS (DAY_MS * 365 * 100)

static int64_t unit_ms(const char *name, size_t length)
{
    static const struct {
        const char *names;
        int64_t ms;
    } units[] = {
        {" ms msec ", 1},
        {" s sec secs second seconds ", SECOND_MS},
        {" m min mins minute minutes ", MINUTE_MS},
        {" h hr hour hours ", HOUR_MS},
        {" d day days ", DAY_MS},
        {" w week weeks ", 7 * DAY_MS},
    };
    g_autofree char *lower = g_ascii_strdown(name, (gssize)length);
    g_autofree char *word = g_strconcat(" ", lower, " ", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strstr(units[i].names, word))
            return units[i].ms;
    return 0;
}

/* Each term is a number and a unit. Returns a negative number for anything else. */
static double sum_terms(const char *text)
{
    double total_ms = *text ? 0 : -1;
    while (*text) {
        char *end;
        double number = g_ascii_strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return -1;
        const char *unit = end + strspn(end, " ");
        size_t length = strspn(unit, G_CSET_a_2_z G_CSET_A_2_Z);
        int64_t scale = unit_ms(unit, length);
        if (!scale)
            return -1;
        total_ms += number * (double)scale;
        text = unit + length + strspn(unit + length, " ");
    }
    return total_ms;
}

/* To systemd, Grafana and others, a capital M is a month. */
static bool check_minutes(const char *text, GError **error)
{
    return !g_regex_match_simple("\\d *M(?![A-Za-z])", text, G_REGEX_RAW, 0) ||
           fail_usage(error,
                      "'%s' could be minutes or months; write m for minutes, or give days as d",
                      text);
}

bool times_parse_duration(const char *text, int64_t *duration_ms, GError **error)
{
    bool bare = text[strspn(text, "0123456789.")] == '\0';
    g_autofree char *terms = g_strconcat(text, bare ? "s" : "", NULL);
    double total_ms = sum_terms(terms);
    if (total_ms < 0 || total_ms > (double)LONGEST_MS)
        return fail_usage(error, "'%s' is not a length of time, such as 90s, 15m or 7d", text);
    *duration_ms = llround(total_ms);
    return check_minutes(text, error);
}

static bool parse_date_time(const char *date, const char *clock, const char *zone,
                            int64_t *moment_ms)
{
    const char *seconds = strlen(clock) <= strlen("00:00") ? ":00" : "";
    const char *padding = clock[1] == ':' ? "0" : "";
    g_autofree char *full = g_strconcat(date, "T", padding, clock, seconds, zone, NULL);
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(full, local);
    if (moment)
        *moment_ms =
            g_date_time_to_unix(moment) * SECOND_MS + g_date_time_get_microsecond(moment) / 1000;
    return moment != NULL;
}

static bool parse_time_of_day(const char *clock, const char *zone, int64_t now_ms,
                              int64_t *moment_ms)
{
    /* In a zone other than ours, the date may already be tomorrow's. */
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_local(now_ms / SECOND_MS);
    for (int days = 1; days >= -2; days--) {
        g_autoptr(GDateTime) day = g_date_time_add_days(now, days);
        g_autofree char *date = g_date_time_format(day, "%F");
        if (parse_date_time(date, clock, zone, moment_ms) && *moment_ms <= now_ms)
            return true;
    }
    return false;
}

static bool parse_calendar(const char *text, int64_t now_ms, int64_t *moment_ms)
{
    g_autoptr(GRegex) form = g_regex_new(
        "^(\\d{4}-\\d\\d-\\d\\d)?[T ]?(\\d?\\d:\\d\\d(?::[\\d.]+)?)? ?(Z|[+-][\\d:]+)?$", 0, 0,
        NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return false;
    g_autofree char *date = g_match_info_expand_references(match, "\\1", NULL);
    g_autofree char *clock = g_match_info_expand_references(match, "\\2", NULL);
    g_autofree char *zone = g_match_info_expand_references(match, "\\3", NULL);
    if (*date)
        return parse_date_time(date, *clock ? clock : "00:00", zone, moment_ms);
    return *clock && parse_time_of_day(clock, zone, now_ms, moment_ms);
}

bool times_parse_moment(const char *text, int64_t now_ms, int64_t *moment_ms, GError **error)
{
    g_autofree char *upper = g_strstrip(g_ascii_strup(text, -1));
    if (g_str_has_suffix(upper, " AGO"))
        upper[strlen(upper) - strlen(" AGO")] = '\0';
    /* An age needs its unit: a bare number could as well be a year or a Unix time. */
    double age_ms = g_str_equal(upper, "NOW") ? 0 : sum_terms(upper + (*upper == '-'));
    if (age_ms >= 0 && age_ms <= (double)LONGEST_MS) {
        *moment_ms = now_ms - llround(age_ms);
        return check_minutes(text, error);
    }
    if (g_str_is_ascii(upper) && parse_calendar(upper, now_ms, moment_ms))
        return true;
    return fail_usage(error, "'%s' is not a time, such as 2027-01-02T03:10:00Z, 03:10 or 15m",
                      text);
}

char *times_format(int64_t moment_ms)
{
    g_autoptr(GDateTime) moment = g_date_time_new_from_unix_local(moment_ms / SECOND_MS);
    return moment ? g_date_time_format_iso8601(moment) : g_strdup("an impossible time");
}

int64_t times_now_ms(void)
{
    return g_get_real_time() / 1000;
}

int64_t times_steady_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / MILLISECOND_NS;
}
