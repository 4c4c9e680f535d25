#include "profile/merge.h"

#include "profile/intern.h"
#include "profile/labels.h"
#include "profile/origin.h"
#include "profile/totals.h"

/* Each array holds, for an entry of @from, its position in @into + 1, or 0 until it is needed. */
struct copier {
    struct profile *into;
    const struct profile *from;
    uint32_t *mappings, *functions, *locations, *stacks, *labels;
    GArray *lines, *frames, *set; /* scratch */
};

static string_id copy_string(struct copier *copier, string_id id)
{
    return profile_intern(copier->into, profile_string(copier->from, id));
}

static uint32_t copy_mapping(struct copier *copier, uint32_t position)
{
    if (!copier->mappings[position]) {
        struct profile_mapping copy = *profile_mapping(copier->from, position);
        copy.path = copy_string(copier, copy.path);
        copy.build_id = copy_string(copier, copy.build_id);
        copy.binary = NULL;
        copier->mappings[position] = profile_share_mapping(copier->into, &copy) + 1;
    }
    return copier->mappings[position] - 1;
}

static uint32_t copy_function(struct copier *copier, uint32_t position)
{
    if (!copier->functions[position]) {
        const struct profile_function *function = profile_function(copier->from, position);
        struct profile_function copy = {copy_string(copier, function->name),
                                        copy_string(copier, function->system_name),
                                        copy_string(copier, function->file), function->start_line};
        copier->functions[position] = profile_add_function(copier->into, &copy) + 1;
    }
    return copier->functions[position] - 1;
}

static uint32_t copy_location(struct copier *copier, uint32_t position)
{
    if (copier->locations[position])
        return copier->locations[position] - 1;

    const struct profile_location *location = profile_location(copier->from, position);
    g_array_set_size(copier->lines, location->line_count);
    struct profile_line *lines = (struct profile_line *)copier->lines->data;
    for (uint32_t i = 0; i < location->line_count; i++) {
        lines[i] = *profile_line(copier->from, location->first_line + i);
        lines[i].function = copy_function(copier, lines[i].function);
    }
    /* Generated code has other addresses in each profile, which would keep equal stacks apart. */
    bool generated = profile_mapping(copier->from, location->mapping)->kind == CODE_JIT;
    uint64_t address = generated ? 0 : location->address;
    uint32_t copy =
        profile_add_named_location(copier->into, copy_mapping(copier, location->mapping), address,
                                   location->marks, lines, location->line_count);
    copier->locations[position] = copy + 1;
    return copy;
}

static uint32_t copy_stack(struct copier *copier, uint32_t position)
{
    if (!copier->stacks[position]) {
        uint32_t depth = profile_stack(copier->from, position)->depth;
        const uint32_t *frames = profile_frames(copier->from, position);
        uint32_t *copy = (uint32_t *)g_array_set_size(copier->frames, depth)->data;
        for (uint32_t i = 0; i < depth; i++)
            copy[i] = copy_location(copier, frames[i]);
        copier->stacks[position] = profile_add_stack(copier->into, copy, depth) + 1;
    }
    return copier->stacks[position] - 1;
}

static uint32_t copy_labels(struct copier *copier, uint32_t position)
{
    if (!copier->labels[position]) {
        struct label_span labels = labels_in(copier->from, position);
        struct label *copy = (struct label *)g_array_set_size(copier->set, labels.count + 1)->data;
        for (uint32_t i = 0; i < labels.count; i++) {
            copy[i] = labels.at[i];
            copy[i].key = copy_string(copier, copy[i].key);
            copy[i].text = copy_string(copier, copy[i].text);
        }
        /* A set is all of a trace, or has nothing of one. */
        struct profile_sample holder;
        labels_assign(copier->into, &holder, copy, labels.count);
        copier->labels[position] = (holder.labels ?: holder.trace) + 1;
    }
    return copier->labels[position] - 1;
}

static void copy_samples(struct profile *into, const struct profile *from, const uint32_t *samples,
                         uint32_t count)
{
    g_autofree uint32_t *mappings = g_new0(uint32_t, from->mappings->len);
    g_autofree uint32_t *functions = g_new0(uint32_t, from->functions->len);
    g_autofree uint32_t *locations = g_new0(uint32_t, from->locations->len);
    g_autofree uint32_t *stacks = g_new0(uint32_t, from->stacks->len);
    g_autofree uint32_t *labels = g_new0(uint32_t, from->label_sets->len);
    g_autoptr(GArray) lines = array_of(struct profile_line);
    g_autoptr(GArray) frames = array_of(uint32_t);
    g_autoptr(GArray) set = array_of(struct label);
    g_autofree int64_t *values = g_new(int64_t, from->column_count);
    struct copier copier = {into,   from,   mappings, functions, locations,
                            stacks, labels, lines,    frames,    set};
    for (uint32_t i = 0; i < count; i++) {
        struct profile_sample sample = *profile_sample(from, samples[i]);
        sample.stack = copy_stack(&copier, sample.stack);
        sample.waker = sample.waker ? copy_stack(&copier, sample.waker - 1) + 1 : 0;
        sample.labels = copy_labels(&copier, sample.labels);
        sample.trace = copy_labels(&copier, sample.trace);
        profile_get_values(from, profile_sample(from, samples[i]), values);
        profile_add_values(into, &sample, values);
    }
}

static bool has_guess(const struct profile *profile, uint32_t stack)
{
    const uint32_t *frames = profile_frames(profile, stack);
    for (uint32_t i = 0; i < profile_stack(profile, stack)->depth; i++)
        if (profile_location(profile, frames[i])->marks & LOCATION_GUESSED)
            return true;
    return false;
}

struct profile_totals profile_count_totals(const struct profile *profile, const uint32_t *samples,
                                           uint32_t count)
{
    /* Another program's profile has no totals, and says nothing of how its walks ended. */
    if (!totals_samples(&profile->totals))
        return profile->totals;
    struct profile_totals totals = {.lost = profile->totals.lost,
                                    .throttled = profile->totals.throttled};
    for (uint32_t i = 0; i < count; i++) {
        const struct profile_sample *sample = profile_sample(profile, samples[i]);
        enum stop_reason reason = stop_from_label(labels_stop(profile, sample->labels));
        if (reason != STOP_NONE)
            totals.stops[reason] += (uint64_t)sample->count;
        if (reason == STOP_COMPLETE && has_guess(profile, sample->stack))
            totals.guessed += (uint64_t)sample->count;
        totals.frames += (uint64_t)sample->count * profile_stack(profile, sample->stack)->depth;
    }
    return totals;
}

bool profile_check_alike(const struct profile *a, const struct profile *b, GError **error)
{
    const char *a_type = profile_string(a, a->type), *a_unit = profile_string(a, a->unit);
    const char *b_type = profile_string(b, b->type), *b_unit = profile_string(b, b->unit);
    if (g_str_equal(a_type, b_type) && g_str_equal(a_unit, b_unit))
        return true;
    return fail(error, "the profiles measure different things: %s (%s) and %s (%s)", a_type, a_unit,
                b_type, b_unit);
}

static bool have_same_columns(const struct profile *a, const struct profile *b)
{
    if (a->column_count != b->column_count || a->weight_column != b->weight_column)
        return false;
    for (uint32_t i = 0; i < a->column_count; i++) {
        struct profile_column of_a = profile_column(a, i), of_b = profile_column(b, i);
        if (!g_str_equal(profile_string(a, of_a.type), profile_string(b, of_b.type)) ||
            !g_str_equal(profile_string(a, of_a.unit), profile_string(b, of_b.unit)))
            return false;
    }
    return true;
}

static struct profile_column copy_column(struct copier *copier, struct profile_column column)
{
    column.type = copy_string(copier, column.type);
    column.unit = copy_string(copier, column.unit);
    return column;
}

static void take_after(struct profile *into, const struct profile *from)
{
    struct copier copier = {.into = into, .from = from};
    g_autofree struct profile_column *columns = g_new(struct profile_column, from->column_count);
    for (uint32_t i = 0; i < from->column_count; i++)
        columns[i] = copy_column(&copier, profile_column(from, i));
    profile_set_columns(into, columns, from->column_count, from->weight_column);
    into->other_period_type = copy_column(&copier, from->other_period_type);
    into->other_period = from->other_period;
    into->is_excerpt = from->is_excerpt;
    into->has_foreign_labels = from->has_foreign_labels;
}

static void widen_span(struct profile *into, const struct profile *from)
{
    if (!into->start_ns || !from->start_ns) {
        into->start_ns = into->start_ns ?: from->start_ns;
        into->duration_ns += from->duration_ns;
        return;
    }
    int64_t end_ns = MAX(into->start_ns + into->duration_ns, from->start_ns + from->duration_ns);
    into->start_ns = MIN(into->start_ns, from->start_ns);
    into->duration_ns = end_ns - into->start_ns;
}

bool profile_merge_samples(struct profile *into, const struct profile *from,
                           const uint32_t *samples, uint32_t count, GError **error)
{
    if (!into->type && !into->samples->len)
        take_after(into, from);
    if (!profile_check_alike(into, from, error))
        return false;
    if (!have_same_columns(into, from))
        return fail(error, "the profiles have different sample types");
    if (into->has_foreign_labels != from->has_foreign_labels)
        return fail(error, "only one of the profiles is another program's");

    if (!into->samples->len)
        into->period = from->period;
    else if (count && into->period != from->period)
        into->period = 0;
    widen_span(into, from);
    struct profile_totals totals =
        count == from->samples->len ? from->totals : profile_count_totals(from, samples, count);
    totals_add(&into->totals, &totals);
    copy_samples(into, from, samples, count);
    return true;
}

bool profile_merge(struct profile *into, const struct profile *from,
                   const struct profile_filter *filter, GError **error)
{
    g_autoptr(GArray) selected = profile_select(from, filter);
    if (!profile_merge_samples(into, from, (uint32_t *)selected->data, selected->len, error))
        return false;
    origin_merge(into, from);
    return true;
}
