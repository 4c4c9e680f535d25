#include "record/heap_summary.h"

#include "profile/totals.h"
#include "report/allocations.h"
#include "report/display_names.h"
#include "report/units.h"
#include "sampler/heap_ledger.h"

#include <inttypes.h>

#define CALLER_ROWS 10
#define LEAST_NAME_COLUMNS 18

struct caller {
    string_id name;
    int64_t values[HEAP_COLUMN_COUNT];
};

void heap_summary_count_samples(struct profile *profile)
{
    for (guint i = 0; i < profile->samples->len; i++) {
        int64_t values[HEAP_COLUMN_COUNT];
        profile_get_values(profile, profile_sample(profile, i), values);
        profile_sample(profile, i)->count =
            CLAMP(values[HEAP_ALLOC_SPACE] / heap_interval_of(profile), 1,
                  MAX(values[HEAP_ALLOC_OBJECTS], 1));
    }
}

static void add_values(const struct profile *profile, guint sample, int64_t *sums)
{
    int64_t values[HEAP_COLUMN_COUNT];
    profile_get_values(profile, profile_sample(profile, sample), values);
    for (int i = 0; i < HEAP_COLUMN_COUNT; i++)
        sums[i] += values[i];
}

void heap_summary_print_totals(const struct profile *profile, FILE *stream)
{
    int64_t sums[HEAP_COLUMN_COUNT] = {0};
    for (guint i = 0; i < profile->samples->len; i++)
        add_values(profile, i, sums);
    uint64_t samples = totals_samples(&profile->totals);
    fprintf(stream,
            "\nStill live: %s in %" PRId64 " block%s, of %s allocated in %.1f s (from %" PRIu64
            " sample%s).\n",
            quantity_of(profile, sums[HEAP_INUSE_SPACE]).text, sums[HEAP_INUSE_OBJECTS],
            sums[HEAP_INUSE_OBJECTS] == 1 ? "" : "s",
            quantity_of(profile, sums[HEAP_ALLOC_SPACE]).text, (double)profile->duration_ns / 1e9,
            samples, samples == 1 ? "" : "s");
}

/* The function that the location's code is in, whatever was inlined there. */
static string_id name_at(const struct profile *profile, uint32_t at)
{
    const struct profile_location *location = profile_location(profile, at);
    if (!location->line_count)
        return 0;
    uint32_t outermost = location->first_line + location->line_count - 1;
    return profile_function(profile, profile_line(profile, outermost)->function)->name;
}

/* The innermost language frame, or else the innermost past the allocator and its wrappers. */
static uint32_t caller_of(const struct profile *profile, uint32_t stack)
{
    const uint32_t *frames = profile_frames(profile, stack);
    uint32_t depth = profile_stack(profile, stack)->depth, at = depth > 1;
    for (uint32_t i = 0; i < depth; i++)
        if (profile_mapping_is_language(profile, profile_location(profile, frames[i])->mapping))
            return frames[i];
    while (at + 1 < depth &&
           passes_allocation_on(profile_string(profile, name_at(profile, frames[at])), false))
        at++;
    return frames[at];
}

static int by_live_bytes(const void *left, const void *right)
{
    const int64_t *a = ((const struct caller *)left)->values;
    const int64_t *b = ((const struct caller *)right)->values;
    int column = a[HEAP_INUSE_SPACE] != b[HEAP_INUSE_SPACE] ? HEAP_INUSE_SPACE : HEAP_ALLOC_SPACE;
    return (a[column] < b[column]) - (a[column] > b[column]);
}

static GArray *find_callers(const struct profile *profile)
{
    g_autofree guint *rows = g_new0(guint, profile_string_count(profile)); /* by name, from 1 */
    GArray *callers = g_array_new(false, false, sizeof(struct caller));
    for (guint i = 0; i < profile->samples->len; i++) {
        uint32_t stack = profile_sample(profile, i)->stack;
        if (!profile_stack(profile, stack)->depth)
            continue;
        struct caller caller = {.name = name_at(profile, caller_of(profile, stack))};
        if (!rows[caller.name])
            rows[caller.name] = g_array_append_val(callers, caller)->len;
        add_values(profile, i, g_array_index(callers, struct caller, rows[caller.name] - 1).values);
    }
    g_array_sort(callers, by_live_bytes);
    return callers;
}

void heap_summary_print_callers(const struct profile *profile, int columns, FILE *stream)
{
    g_autoptr(GArray) callers = find_callers(profile);
    int used = fprintf(stream, "\n%9s %10s %10s  ", "Live", "Blocks", "Allocated");
    fputs("Caller\n", stream);
    for (guint i = 0; i < MIN(callers->len, CALLER_ROWS); i++) {
        const struct caller *caller = &g_array_index(callers, struct caller, i);
        g_autofree char *printable =
            name_printable(caller->name ? profile_string(profile, caller->name) : "[unknown]");
        g_autofree char *name = name_fitted(printable, MAX(columns - used, LEAST_NAME_COLUMNS));
        fprintf(stream, "%9s %10" PRId64 " %10s  %s\n",
                quantity_of(profile, caller->values[HEAP_INUSE_SPACE]).text,
                caller->values[HEAP_INUSE_OBJECTS],
                quantity_of(profile, caller->values[HEAP_ALLOC_SPACE]).text, name);
    }
}
