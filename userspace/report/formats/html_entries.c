#include "report/formats/html_entries.h"

#include "report/display_names.h"
#include "report/spread.h"
#include "report/units.h"

/* A file may have any number of either, and each costs a number for every row or sample. */
#define MAX_PICKERS 24
#define MAX_TYPES 16

/* The columns that the page can switch among, as uint32_t. The view's own is the first. */
static GArray *find_types(const struct view *view)
{
    const struct view_side *side = &view->sides[BEFORE];
    const struct profile *profile = side->profile;
    GArray *types = array_of(uint32_t);
    g_array_append_val(types, profile->weight_column);
    if (view->comparing || profile->sample_size == sizeof(struct profile_sample))
        return types;

    g_autofree int64_t *values = g_new(int64_t, profile->column_count);
    g_autofree bool *is_negative = g_new0(bool, profile->column_count);
    for (guint i = 0; i < side->samples->len; i++) {
        uint32_t position = g_array_index(side->samples, uint32_t, i);
        profile_get_values(profile, profile_sample(profile, position), values);
        for (uint32_t column = 0; column < profile->column_count; column++)
            is_negative[column] |= values[column] < 0;
    }
    for (uint32_t column = 0; column < profile->column_count && types->len < MAX_TYPES; column++)
        if (column != profile->weight_column && column != profile->count_column &&
            !is_negative[column])
            g_array_append_val(types, column);
    return types;
}

static json_object *describe_types(const struct profile *profile, const GArray *types)
{
    json_object *list = json_object_new_array();
    for (guint i = 0; i < types->len; i++) {
        struct profile_column column = profile_column(profile, g_array_index(types, uint32_t, i));
        const char *unit = profile_string(profile, column.unit);
        json_object *type = json_object_new_object();
        json_object_object_add(type, "name", json_printable(profile_string(profile, column.type)));
        json_object_object_add(type, "unit", json_printable(unit));
        json_object_object_add(type, "nanoseconds", json_object_new_int64(nanoseconds_in(unit)));
        json_object_array_add(list, type);
    }
    return list;
}

/* The value in @column of each of the side's samples. */
static int64_t *values_in(const struct view_side *side, uint32_t column)
{
    const struct profile *profile = side->profile;
    g_autofree int64_t *values = g_new(int64_t, profile->column_count);
    int64_t *found = g_new(int64_t, side->samples->len);
    for (guint i = 0; i < side->samples->len; i++) {
        uint32_t position = g_array_index(side->samples, uint32_t, i);
        profile_get_values(profile, profile_sample(profile, position), values);
        found[i] = values[column];
    }
    return found;
}

/* Adds to each entry's place in @sums what its samples have in @column. */
static void sum_by_entry(const struct view_side *side, uint32_t column, int64_t *sums)
{
    g_autofree int64_t *values = values_in(side, column);
    for (guint i = 0; i < side->samples->len; i++)
        sums[g_array_index(side->sample_entries, uint32_t, i)] += values[i];
}

static void pack_values(FILE *stream, const struct view *view, const GArray *types)
{
    uint32_t count = view->entries->len;
    for (uint32_t i = 0; i < count; i++)
        pack(stream, (uint64_t)view_entry(view, i)->tally.count);
    for (uint32_t i = 0; i < count; i++)
        pack(stream, (uint64_t)tally_size(&view_entry(view, i)->tally));
    for (guint type = 1; type < types->len; type++) {
        g_autofree int64_t *sums = g_new0(int64_t, count);
        sum_by_entry(&view->sides[BEFORE], g_array_index(types, uint32_t, type), sums);
        for (uint32_t i = 0; i < count; i++)
            pack(stream, (uint64_t)sums[i]);
    }
}

/*
 * What the page needs to judge the noise in any sum of entries: the variance of each or, with
 * repeated runs, its weight in its own run. Returns the rule's constants.
 */
static json_object *pack_noise(FILE *stream, const struct view *view)
{
    json_object *rule = json_object_new_object(), *runs = NULL;
    g_autofree int64_t *weights = g_new0(int64_t, view->entries->len);
    if (view->run_weights) {
        runs = json_object_new_array();
        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
            sum_by_entry(&view->sides[side], view->sides[side].profile->weight_column, weights);
            json_object_array_add(runs, json_object_new_int64(view->sides[side].runs));
        }
        json_object_object_add(rule, "runs", runs);
        json_object_object_add(rule, "perSquare", json_object_new_double(spread_per_square(view)));
    }
    for (uint32_t i = 0; i < view->entries->len; i++) {
        const struct view_entry *entry = view_entry(view, i);
        pack_double(stream, runs ? (double)weights[i] * view->sides[entry->side].scale
                                 : entry->tally.variance);
    }
    json_object_object_add(rule, "deviations", json_object_new_int(NOISE_DEVIATIONS));
    return rule;
}

/* The keys, borrowed from the profiles, of the labels that the page can narrow to. */
static GPtrArray *find_picker_keys(const struct view *view)
{
    GPtrArray *found = g_ptr_array_new();
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        const struct profile *profile = view->sides[side].profile;
        g_autoptr(GArray) keys = labels_keys(profile);
        for (guint i = 0; i < keys->len && found->len < MAX_PICKERS; i++) {
            string_id key = g_array_index(keys, string_id, i);
            const char *name = profile_string(profile, key);
            if (!(label_info(key)->traits & LABEL_NO_PICKER) && !g_str_equal(name, RUN_LABEL) &&
                !g_ptr_array_find_with_equal_func(found, name, g_str_equal, NULL))
                g_ptr_array_add(found, (void *)name);
        }
    }
    return found;
}

/* Entries with one set of labels share a row. */
struct label_row {
    uint32_t side, labels;
};

static void pack_rows(FILE *stream, const struct view *view, const GArray *rows, json_object *names)
{
    g_autoptr(GPtrArray) keys = find_picker_keys(view);
    struct string_set groups;
    string_set_init(&groups);
    pack(stream, rows->len);
    for (guint i = 0; i < rows->len; i++) {
        struct label_row row = g_array_index(rows, struct label_row, i);
        const struct profile *profile = view->sides[row.side].profile;
        pack(stream, row.side);
        pack(stream, view->run_weights ? spread_run_of(view, row.side, row.labels) : 0);
        pack(stream, labels_are_of_wait(profile, row.labels));
        for (guint key = 0; key < keys->len; key++) {
            struct grouping grouping = {profile, profile_find_string(profile, keys->pdata[key]),
                                        .with_ids = !view->comparing};
            g_autofree char *name = group_name(&grouping, row.labels);
            g_autofree char *printable = name_printable(name ?: "");
            pack(stream, string_set_add(&groups, printable));
        }
    }
    json_object_object_add(names, "groupings", json_list(keys));
    json_object_object_add(names, "groupNames", json_list(groups.strings));
    string_set_clear(&groups);
}

static void pack_labels(FILE *stream, const struct view *view, json_object *names)
{
    g_autoptr(GArray) rows = array_of(struct label_row);
    struct intern_index index = {0};
    pack(stream, view->entries->len);
    for (uint32_t i = 0; i < view->entries->len; i++) {
        struct label_row key = {view_entry(view, i)->side, view_entry(view, i)->labels};
        pack(stream, intern_row(&index, rows, &key, sizeof(key)));
    }
    intern_index_clear(&index);
    pack_rows(stream, view, rows, names);
}

struct moment {
    int64_t time_ns;
    uint32_t place; /* among the side's samples */
};

static int earliest_first(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Most columns of a timeline have one value throughout. That is packed + 1, and once. */
static void pack_column(FILE *stream, const struct view_side *side, const GArray *moments,
                        uint32_t column)
{
    bool is_absent = column == side->profile->column_count;
    g_autofree int64_t *values = is_absent ? NULL : values_in(side, column);
    bool varies = false;
    for (guint i = 1; values && i < moments->len && !varies; i++)
        varies = values[i] != values[0];
    pack(stream, varies ? 0 : 1 + (values ? (uint64_t)values[0] : 0));
    for (guint i = 0; varies && i < moments->len; i++)
        pack(stream, (uint64_t)values[g_array_index(moments, struct moment, i).place]);
}

/* Times are in microseconds from the start, which is returned. */
static int64_t pack_times(FILE *stream, const struct view_side *side, const GArray *types)
{
    const struct profile *profile = side->profile;
    g_autoptr(GArray) moments = g_array_set_size(array_of(struct moment), side->samples->len);
    struct moment *at = (struct moment *)moments->data;
    for (guint i = 0; i < moments->len; i++)
        at[i] = (struct moment){
            profile_sample(profile, g_array_index(side->samples, uint32_t, i))->time_ns, i};
    g_array_sort(moments, earliest_first);

    int64_t start_ns = MIN(profile->start_ns ?: INT64_MAX, at[0].time_ns);
    uint64_t last_us = 0;
    pack(stream, moments->len);
    for (guint i = 0; i < moments->len; i++) {
        uint64_t time_us = ((uint64_t)at[i].time_ns - (uint64_t)start_ns) / 1000;
        pack(stream, time_us - last_us);
        last_us = time_us;
    }
    for (guint i = 0; i < moments->len; i++)
        pack(stream, g_array_index(side->sample_entries, uint32_t, at[i].place));
    pack_column(stream, side, moments, profile->count_column);
    for (guint i = 0; i < types->len; i++)
        pack_column(stream, side, moments, g_array_index(types, uint32_t, i));
    return start_ns;
}

void html_write_entries(FILE *page, const struct view *view, json_object *names)
{
    const struct view_side *side = &view->sides[BEFORE];
    g_autoptr(GArray) types = find_types(view);
    json_object_object_add(names, "types", describe_types(side->profile, types));
    struct block block;
    FILE *stream = block_open(&block, page, "entries");
    pack_labels(stream, view, names);
    pack_values(stream, view, types);
    if (view->comparing)
        json_object_object_add(names, "noise", pack_noise(stream, view));
    block_close(&block);

    int64_t start_ns = side->profile->start_ns;
    if (!view->comparing && side->samples->len && profile_is_timeline(side->profile)) {
        start_ns = pack_times(block_open(&block, page, "times"), side, types);
        block_close(&block);
    }
    json_object_object_add(names, "startMs", json_object_new_int64(start_ns / 1000000));
    json_object_object_add(names, "durationNs", json_object_new_int64(side->profile->duration_ns));
}
