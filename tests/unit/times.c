#include "base/times.h"

#include <criterion/criterion.h>

/* date -d 2027-01-02T12:00:00Z +%s */
#define NOON_MS INT64_C(1798891200000)

Test(times, lengths_of_time_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {{"90", 90000},      {"0.25", 250},           {"250ms", 250},   {"15MIN", 900000},
                 {"1h30m", 5400000}, {"1.5 days", 129600000}, {"1w", 604800000}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t ms = 0;
        cr_expect(times_parse_duration(cases[i].text, &ms, NULL), "%s", cases[i].text);
        cr_expect_eq(ms, cases[i].ms, "%s", cases[i].text);
    }
    const char *bad[] = {"",      "s",    "-1s", "1,5h", "1h30",   "1e3s",
                         "0x10s", "nans", "1mo", "6M",   "1H 6 M", "99999w"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        cr_expect_not(times_parse_duration(bad[i], &(int64_t){0}, NULL), "%s", bad[i]);
}

Test(times, moments_are_dates_ages_or_the_latest_time_of_day)
{
    g_setenv("TZ", "EST5", true);
    static const struct {
        const char *text;
        int64_t minutes_before_noon;
    } cases[] = {
        {"2027-01-02T12:00:00Z", 0},
        {"2027-01-02t11:00:00.000z", 60},
        {"2027-01-02T12:00:00+01:00", 60},
        {"2027-01-02 06:30", 30},
        {"2027-01-02", 420},
        {"3:10", 230},
        {"07:01", 1439},
        {"11:59Z", 1},
        {"15m", 15},
        {" 2 hours ago", 120},
        {"-1d", 1440},
        {"now", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t ms = 0;
        cr_expect(times_parse_moment(cases[i].text, NOON_MS, &ms, NULL), "%s", cases[i].text);
        cr_expect_eq(ms, NOON_MS - cases[i].minutes_before_noon * MINUTE_MS, "%s", cases[i].text);
    }
    const char *bad[] = {"",  "15",     "01/02/2027", "2027-02-30", "25:00",
                         "Z", "3:10pm", "6M",         "6M ago",     "\xff"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        cr_expect_not(times_parse_moment(bad[i], NOON_MS, &(int64_t){0}, NULL), "%s", bad[i]);
}
