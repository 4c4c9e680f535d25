#include "report/units.h"

#include "report/display_names.h"

#include <inttypes.h>
#include <math.h>

int64_t nanoseconds_in(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    int64_t nanoseconds = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++, nanoseconds *= 1000)
        if (g_str_equal(unit, units[i]))
            return nanoseconds;
    return 0;
}

int64_t unit_nanoseconds(const struct profile *profile)
{
    return nanoseconds_in(profile_string(profile, profile->unit));
}

bool unit_is_bytes(const struct profile *profile)
{
    return g_str_equal(profile_string(profile, profile->unit), "bytes");
}

static struct quantity scaled(const char *sign, double value, double step, const char *const *units)
{
    struct quantity quantity;
    const char *const *unit = units;
    for (; unit[1] && value >= 999.5; unit++)
        value /= step;
    int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    g_snprintf(quantity.text, sizeof(quantity.text), "%s%.*f%s", sign, decimals, value, *unit);
    return quantity;
}

static struct quantity duration(const char *sign, double nanoseconds)
{
    return scaled(sign, nanoseconds, 1000, (const char *[]){"ns", "us", "ms", "s", NULL});
}

static struct quantity signed_quantity(const struct profile *profile, const char *sign,
                                       int64_t size)
{
    int64_t nanoseconds = unit_nanoseconds(profile);
    if (size && nanoseconds)
        return duration(sign, (double)size * (double)nanoseconds);
    if (size && unit_is_bytes(profile))
        return scaled(sign, (double)size, 1024,
                      (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
    struct quantity quantity;
    g_snprintf(quantity.text, sizeof(quantity.text), "%s%" PRId64, sign, size);
    return quantity;
}

struct quantity quantity_of(const struct profile *profile, int64_t weight)
{
    return signed_quantity(profile, "", weight);
}

struct quantity quantity_of_change(const struct profile *profile, int64_t change)
{
    return signed_quantity(profile, change > 0 ? "+" : change < 0 ? "-" : "", ABS(change));
}

static void append_measure(GString *text, const struct profile *profile, int64_t weight)
{
    const char *type = profile_string(profile, profile->type);
    const char *unit = profile_string(profile, profile->unit);
    g_string_append(text, quantity_of(profile, weight).text);
    if (unit_nanoseconds(profile))
        g_string_append_printf(text, " of %s time", type);
    else if (unit_is_bytes(profile))
        g_string_append_printf(text, " of %s", type);
    else if (g_str_equal(unit, "count"))
        g_string_append_printf(text, " × %s", type);
    else
        g_string_append_printf(text, " %s of %s", unit, type);
}

char *describe_side(const struct view *view, enum side which)
{
    const struct view_side *side = &view->sides[which];
    const struct profile *profile = side->profile;
    g_autoptr(GString) text = g_string_new(NULL);
    append_measure(text, profile, side->whole_weight);
    if (side->runs > 1)
        g_string_append_printf(text, ", the mean of %u runs", side->runs);
    else if (side->whole_count && side->whole_count != side->whole_weight)
        g_string_append_printf(text, " in %" PRId64 " sample%s", side->whole_count,
                               side->whole_count == 1 ? "" : "s");
    if (profile->duration_ns)
        g_string_append_printf(text, ", recorded for %s",
                               duration("", (double)profile->duration_ns).text);
    if (side->scale != 1)
        g_string_append_printf(text, ", scaled by %.3g", side->scale);
    if (view->options.focus || view->options.ignore)
        g_string_append_printf(text, "; the filters keep %.2f%%",
                               view_percent(view, which, view->shown.weight[which]));
    if (side->incomplete_weight)
        g_string_append_printf(text, "; %.2f%% in incomplete stacks",
                               view_percent(view, which, side->incomplete_weight));
    if (profile->totals.lost)
        g_string_append_printf(text, "; %" PRIu64 " samples were lost", profile->totals.lost);
    if (profile->totals.throttled)
        g_string_append(text, "; the kernel throttled sampling");
    return name_printable(text->str);
}

char *describe_tally(const struct view *view, const struct tally *tally)
{
    const struct profile *profile = view->sides[BEFORE].profile;
    GString *text = g_string_new(NULL);
    for (enum side side = BEFORE; side <= view->comparing; side++)
        g_string_append_printf(text, "%s%s (%.2f%%)", side == AFTER ? " → " : "",
                               quantity_of(profile, tally->weight[side]).text,
                               view_percent(view, side, tally->weight[side]));
    if (view->comparing && tally_change(tally))
        g_string_append_printf(text, ": %s%s",
                               quantity_of_change(profile, tally_change(tally)).text,
                               tally_is_noise(tally) ? ", within noise" : "");
    return g_string_free(text, false);
}
