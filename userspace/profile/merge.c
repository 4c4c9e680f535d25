#include "profile/merge.h"

#include "profile/intern.h"
#include "profile/totals.h"

#include <string.h>

#define TASK_NAME_LENGTH 15

static bool is_named(const char *wanted, const char *name)
{
    return !wanted || g_str_equal(wanted, name);
}

/* The kernel keeps only the start of a task's name, and users type all of it. */
static bool is_task(const char *wanted, const char *name)
{
    return is_named(wanted, name) ||
           (strlen(name) == TASK_NAME_LENGTH && g_str_has_prefix(wanted, name));
}

/* A title often goes on to say what the process is doing at that moment. */
static bool starts_title(const char *words, const char *title)
{
    return *title && g_str_has_prefix(title, words) && strchr(" ", title[strlen(words)]);
}

static bool is_unit(const char *wanted, const char *unit)
{
    return is_named(wanted, unit) ||
           (g_str_has_prefix(unit, wanted) && g_str_equal(unit + strlen(wanted), ".service"));
}

static bool is_within_cgroup(const char *wanted, const char *path)
{
    const char *hybrid = "/sys/fs/cgroup/unified";
    const char *mount = g_str_has_prefix(wanted, hybrid) ? hybrid : "/sys/fs/cgroup";
    if (g_str_has_prefix(wanted, mount))
        wanted += strlen(mount);
    wanted += strspn(wanted, "/");
    path += strspn(path, "/");
    size_t length = strlen(wanted);
    while (length && wanted[length - 1] == '/')
        length--;
    return !length || (strncmp(path, wanted, length) == 0 && strchr("/", path[length]));
}

static bool labels_pass(const struct profile *profile, const struct profile_labels *labels,
                        const struct profile_filter *filter)
{
#define LABEL(name) profile_string(profile, labels->name)
    return (is_task(filter->process, LABEL(process)) ||
            starts_title(filter->process, LABEL(title))) &&
           is_task(filter->thread, LABEL(thread)) && is_named(filter->state, LABEL(state)) &&
           is_unit(filter->unit, LABEL(unit)) &&
           (!filter->container || g_str_has_prefix(LABEL(container), filter->container)) &&
           (!filter->cgroup || is_within_cgroup(filter->cgroup, LABEL(cgroup))) &&
           (!filter->pid || filter->pid == labels->pid);
#undef LABEL
}

GArray *profile_select(const struct profile *profile, const struct profile_filter *filter)
{
    static const struct profile_filter everything;
    filter = filter ?: &everything;
    g_autofree bool *passes = g_new(bool, profile->labels->len);
    for (uint32_t i = 0; i < profile->labels->len; i++)
        passes[i] = labels_pass(profile, profile_labels(profile, i), filter);

    GArray *selected = array_of(uint32_t);
    for (uint32_t i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        bool in_time =
            !sample->time_ns || (sample->time_ns >= filter->since_ns &&
                                 (!filter->until_ns || sample->time_ns < filter->until_ns));
        if (in_time && passes[sample->labels])
            g_array_append_val(selected, i);
    }
    return selected;
}

void profile_clip_waits(struct profile *profile, const struct profile_filter *filter)
{
    for (uint32_t i = 0; i < profile->samples->len; i++) {
        struct profile_sample *sample = profile_sample(profile, i);
        if (!sample->time_ns || !profile_labels_wait(profile, sample->labels))
            continue;
        int64_t start_ns = MAX(sample->time_ns, filter->since_ns);
        int64_t length_ns = sample->weight - (start_ns - sample->time_ns);
        if (filter->until_ns)
            length_ns = MIN(length_ns, filter->until_ns - start_ns);
        if (length_ns > 0) {
            sample->time_ns = start_ns;
            sample->weight = length_ns;
        }
    }
}

/* Each array holds, for an entry of @from, its position in @into + 1, or 0 until it is needed. */
struct copier {
    struct profile *into;
    const struct profile *from;
    uint32_t *mappings, *functions, *locations, *stacks, *labels;
    GArray *lines, *frames; /* scratch */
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
                                        copy_string(copier, function->file)};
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
                                   location->guessed, lines, location->line_count);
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
        struct profile_labels copy = *profile_labels(copier->from, position);
#define X(name) copy.name = copy_string(copier, copy.name);
        PROFILE_TEXT_LABELS(X)
#undef X
        copier->labels[position] = profile_add_labels(copier->into, &copy) + 1;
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
    g_autofree uint32_t *labels = g_new0(uint32_t, from->labels->len);
    g_autoptr(GArray) lines = array_of(struct profile_line);
    g_autoptr(GArray) frames = array_of(uint32_t);
    struct copier copier = {into,   from,   mappings, functions, locations,
                            stacks, labels, lines,    frames};
    for (uint32_t i = 0; i < count; i++) {
        struct profile_sample sample = *profile_sample(from, samples[i]);
        sample.stack = copy_stack(&copier, sample.stack);
        sample.labels = copy_labels(&copier, sample.labels);
        profile_add_sample(into, &sample);
    }
}

static bool has_guess(const struct profile *profile, uint32_t stack)
{
    const uint32_t *frames = profile_frames(profile, stack);
    for (uint32_t i = 0; i < profile_stack(profile, stack)->depth; i++)
        if (profile_location(profile, frames[i])->guessed)
            return true;
    return false;
}

static struct profile_totals totals_of(const struct profile *profile, const uint32_t *samples,
                                       uint32_t count)
{
    /* Another program's profile has no totals, and says nothing of how its walks ended. */
    if (count == profile->samples->len || !totals_samples(&profile->totals))
        return profile->totals;
    struct profile_totals totals = {.lost = profile->totals.lost,
                                    .throttled = profile->totals.throttled};
    for (uint32_t i = 0; i < count; i++) {
        const struct profile_sample *sample = profile_sample(profile, samples[i]);
        enum stop_reason reason =
            stop_from_label(profile_string(profile, profile_labels(profile, sample->labels)->stop));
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
    if (!into->type && !into->samples->len) {
        into->type = profile_intern(into, profile_string(from, from->type));
        into->unit = profile_intern(into, profile_string(from, from->unit));
        into->is_excerpt = from->is_excerpt;
    }
    if (!profile_check_alike(into, from, error))
        return false;

    if (!into->samples->len)
        into->period = from->period;
    else if (count && into->period != from->period)
        into->period = 0;
    widen_span(into, from);
    struct profile_totals totals = totals_of(from, samples, count);
    totals_add(&into->totals, &totals);
    copy_samples(into, from, samples, count);
    return true;
}

bool profile_merge(struct profile *into, const struct profile *from,
                   const struct profile_filter *filter, GError **error)
{
    g_autoptr(GArray) selected = profile_select(from, filter);
    return profile_merge_samples(into, from, (uint32_t *)selected->data, selected->len, error);
}
