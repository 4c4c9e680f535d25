#include "agent/history/measures.h"

#include "profile/filter.h"
#include "profile/labels.h"
#include "profile/merge.h"

/* Each measure has two columns: a count, and then a weight. */
#define BOTH_COLUMNS 4

static const char *const count_types[] = {[MEASURE_CPU] = "samples", [MEASURE_OFF_CPU] = "waits"};
static const char *const types[] = {[MEASURE_CPU] = "cpu", [MEASURE_OFF_CPU] = "off-cpu"};

bool measure_parse(const char *text, enum measure *measure, GError **error)
{
    for (enum measure each = MEASURE_CPU; text && each < G_N_ELEMENTS(types); each++) {
        if (g_ascii_strcasecmp(text, types[each]) == 0) {
            *measure = each;
            return true;
        }
    }
    return !text || fail_usage(error, "--mode is cpu or off-cpu, not '%s'", text);
}

static void name_columns(struct profile *profile, struct profile_column columns[2],
                         const char *count_type, const char *type)
{
    columns[0].type = profile_intern(profile, count_type);
    columns[0].unit = profile_intern(profile, "count");
    columns[1] = (struct profile_column){profile_intern(profile, type), profile->unit};
}

struct taken_sample {
    struct profile_sample sample;
    int64_t values[BOTH_COLUMNS];
};

static bool take_sample(struct profile *profile, struct profile_sample *sample, void *taken)
{
    struct taken_sample row = {.sample = *sample};
    profile_get_values(profile, sample, row.values);
    g_array_append_val(taken, row);
    return false;
}

/* Empties @profile, and gives it new columns. Returns its samples, as struct taken_sample. */
static GArray *change_columns(struct profile *profile, const struct profile_column *columns,
                              uint32_t count)
{
    GArray *taken = g_array_new(false, false, sizeof(struct taken_sample));
    profile_edit_samples(profile, take_sample, taken);
    profile_set_columns(profile, columns, count, MIN(1, count - 1));
    return taken;
}

void measures_separate(struct profile *wall)
{
    struct profile_column columns[BOTH_COLUMNS];
    for (size_t each = MEASURE_CPU; each < G_N_ELEMENTS(types); each++)
        name_columns(wall, &columns[2 * each], count_types[each], types[each]);
    g_autoptr(GArray) taken = change_columns(wall, columns, BOTH_COLUMNS);
    for (guint i = 0; i < taken->len; i++) {
        const struct profile_sample *sample = &g_array_index(taken, struct taken_sample, i).sample;
        int64_t values[BOTH_COLUMNS] = {0};
        size_t first = labels_are_of_wait(wall, sample->labels) ? 2 : 0;
        values[first] = sample->count;
        values[first + 1] = sample->weight;
        profile_add_values(wall, sample, values);
    }
}

bool measures_keep(struct profile *interval, enum measure measure)
{
    if (interval->column_count != BOTH_COLUMNS)
        return measure == MEASURE_CPU;
    struct profile_column columns[2];
    name_columns(interval, columns, count_types[MEASURE_CPU], types[measure]);
    g_autoptr(GArray) taken = change_columns(interval, columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < taken->len; i++) {
        const struct taken_sample *row = &g_array_index(taken, struct taken_sample, i);
        if (measure_of(&row->sample) == measure)
            profile_add_values(interval, &row->sample, &row->values[2 * (size_t)measure]);
    }
    g_autoptr(GArray) all = profile_select(interval, NULL);
    interval->totals = profile_count_totals(interval, (uint32_t *)all->data, all->len);
    return true;
}

void measures_drop_counts(struct profile *profile, const char *type)
{
    struct profile_column column = {profile_intern(profile, type), profile->unit};
    g_autoptr(GArray) taken = change_columns(profile, &column, 1);
    for (guint i = 0; i < taken->len; i++) {
        const struct profile_sample *sample = &g_array_index(taken, struct taken_sample, i).sample;
        profile_add_values(profile, sample, &sample->weight);
    }
}
