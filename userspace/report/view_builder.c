#include "report/view_builder.h"

#include "profile/filter.h"
#include "profile/totals.h"
#include "report/allocations.h"
#include "report/frame_resolver.h"
#include "report/spread.h"
#include "report/units.h"

#include <math.h>
#include <stddef.h>

/* The frames that go before a stack, or INTERN_NONE, for a set of labels and a group. */
struct prefix {
    uint32_t labels, source;
    uint32_t group, stop;
};

struct builder {
    struct view *view;
    const struct profile *profile;
    const struct grouping *root; /* NULL if there is none */
    struct frame_resolver resolver;
    GArray *prefixes, *path;
    struct intern_index prefix_index;
    double remainder; /* of the weights that were rounded */
};

static struct prefix find_prefix(struct builder *builder, uint32_t labels, uint32_t source)
{
    struct view *view = builder->view;
    struct prefix empty = {labels, source, INTERN_NONE, INTERN_NONE};
    uint32_t known = builder->prefixes->len;
    uint32_t position = intern_row(&builder->prefix_index, builder->prefixes, &empty,
                                   offsetof(struct prefix, group));
    struct prefix *prefix = &g_array_index(builder->prefixes, struct prefix, position);
    if (position < known)
        return *prefix;

    const struct grouping *root = builder->root;
    g_autofree char *group = root ? group_name(root, source) : NULL;
    /* Another program's profile may have no processes. */
    if (group || (root && root->key != LABEL_PROCESS))
        prefix->group = view_add_marker(view, group ?: GROUP_WITH_NO_NAME, VIEW_GROUP);
    const char *stop = labels_stop(builder->profile, labels);
    if (stop_from_label(stop) != STOP_COMPLETE && stop_from_label(stop) != STOP_KERNEL_ONLY) {
        g_autofree char *marker = g_strdup_printf("[%s]", stop);
        prefix->stop = view_add_marker(view, marker, VIEW_STOP);
    }
    return *prefix;
}

static inline void push_frame(GArray *path, uint32_t *depth, uint32_t frame)
{
    if (*depth == path->len)
        g_array_set_size(path, 2 * *depth + 64);
    g_array_index(path, uint32_t, (*depth)++) = frame;
}

static void reverse(uint32_t *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count / 2; i++) {
        uint32_t first = frames[i];
        frames[i] = frames[count - 1 - i];
        frames[count - 1 - i] = first;
    }
}

/* INTERN_NONE if the filters drop the stack. */
static uint32_t add_path(struct builder *builder, uint32_t stack, struct prefix prefix)
{
    struct view *view = builder->view;
    uint32_t depth = 0;
    if (prefix.group != INTERN_NONE)
        push_frame(builder->path, &depth, prefix.group);
    uint32_t root_depth = depth;
    if (prefix.stop != INTERN_NONE)
        push_frame(builder->path, &depth, prefix.stop);

    bool focused = !view->options.focus, ignored = false, was_in_user = false;
    const uint32_t *locations = profile_frames(builder->profile, stack);
    uint32_t count = profile_stack(builder->profile, stack)->depth;
    frame_resolver_read_ahead(&builder->resolver, locations, count);
    for (uint32_t i = count; i-- > 0;) {
        struct resolved *cached = frame_resolver_slot(&builder->resolver, locations[i]);
        if (cached->key != locations[i] + 1)
            *cached = frame_resolver_resolve(&builder->resolver, locations[i]);
        focused |= cached->focused;
        ignored |= cached->ignored;
        was_in_user |= !cached->in_kernel;
        if (cached->in_kernel && was_in_user && view->options.no_kernel)
            continue;
        push_frame(builder->path, &depth, cached->frame);
        for (uint32_t j = 0; j < cached->inlined_count; j++)
            push_frame(
                builder->path, &depth,
                g_array_index(builder->resolver.inlined, uint32_t, cached->first_inlined + j));
    }
    if (!focused || ignored)
        return INTERN_NONE;
    if (!depth)
        push_frame(builder->path, &depth, view_add_marker(view, "[no stack]", VIEW_STOP));

    uint32_t *frames = (uint32_t *)builder->path->data;
    if (view->options.inverted)
        reverse(frames + root_depth, depth - root_depth);
    return intern_run(&view->path_index, view->paths, view->path_frames, frames, depth);
}

/*
 * Samples arrive roughly as a Poisson process, so n of weight w have a variance of n × w². A wait
 * that is longer than the period is measured, not sampled, and events with a period of 1 are
 * counted. A heap profile has no count, but each byte adds at most its interval.
 */
static double sampling_variance(const struct profile *profile, int64_t weight, int64_t count)
{
    if (heap_interval_of(profile) && unit_is_bytes(profile))
        return (double)weight * (double)heap_interval_of(profile);
    if (!count || profile->period == 1)
        return 0;
    double each = (double)weight / (double)count;
    return (double)weight * (profile->period ? MIN(each, (double)profile->period) : each);
}

static void add_to_run(struct builder *builder, const struct view_entry *entry, double weight)
{
    struct view *view = builder->view;
    size_t run = spread_run_of(view, entry->side, entry->labels);
    g_array_set_size(view->run_weights, view->paths->len * view_runs(view));
    g_array_index(view->run_weights, double, (size_t)entry->path *view_runs(view) + run) += weight;
}

static void finish_entry(struct builder *builder, struct view_entry *entry)
{
    struct view *view = builder->view;
    struct view_side *side = &view->sides[entry->side];
    int64_t *weight = &entry->tally.weight[entry->side];
    double scale = side->scale / side->runs, exact = (double)*weight * scale;
    entry->tally.variance =
        sampling_variance(builder->profile, *weight, entry->tally.count) * scale * scale;
    if (scale != 1) {
        *weight = MAX(llround(exact + builder->remainder), 0);
        builder->remainder += exact - (double)*weight;
    }

    struct prefix prefix = find_prefix(builder, entry->labels, entry->source);
    side->whole_weight += *weight;
    side->whole_count += entry->tally.count;
    if (prefix.stop != INTERN_NONE)
        side->incomplete_weight += *weight;

    const uint32_t *shown = view->options.stacks[entry->side];
    entry->path = add_path(builder, shown ? shown[entry->stack] : entry->stack, prefix);
    if (entry->path == INTERN_NONE)
        return;
    g_array_set_size(view->tallies, view->paths->len);
    tally_add(view_tally(view, entry->path), &entry->tally);
    tally_add(&view->shown, &entry->tally);
    if (view->run_weights)
        add_to_run(builder, entry, exact * side->runs);
}

static void finish_entries(struct view *view, const struct profile *profile,
                           const struct grouping *root, uint32_t first)
{
    uint32_t end = view->entries->len;
    g_autoptr(GArray) prefixes = array_of(struct prefix);
    g_autoptr(GArray) path = array_of(uint32_t);
    struct builder builder = {view, profile, root, .prefixes = prefixes, .path = path};
    frame_resolver_init(&builder.resolver, view, profile, end - first);
    for (uint32_t i = first; i < end; i++) {
        /* A group's stacks lie far apart. */
        __builtin_prefetch(profile_stack(profile, view_entry(view, MIN(i + 4, end - 1))->stack));
        __builtin_prefetch(profile_frames(profile, view_entry(view, MIN(i + 2, end - 1))->stack));
        finish_entry(&builder, view_entry(view, i));
    }
    frame_resolver_clear(&builder.resolver);
    intern_index_clear(&builder.prefix_index);
}

static void add_side(struct view *view, enum side side, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    GArray *samples = selection->samples;
    GArray *sample_entries = g_array_set_size(array_of(uint32_t), samples->len);
    view->sides[side] = (struct view_side){
        .profile = profile,
        .samples = g_array_ref(samples),
        .sample_entries = sample_entries,
        .scale = selection->scale,
        .runs = view->sides[side].runs,
    };

    struct grouping root =
        grouping_of(profile, view->options.root ?: "", !view->comparing, view->options.no_kernel);
    uint32_t first_entry = view->entries->len;
    struct intern_index index = {0};
    for (guint i = 0; i < samples->len; i++) {
        const struct profile_sample *sample =
            profile_sample(profile, g_array_index(samples, uint32_t, i));
        struct view_entry empty = {.side = side,
                                   .stack = sample->stack,
                                   .labels = sample->labels,
                                   .source = group_source(&root, sample)};
        /* Samples with no time and no trace were merged already. */
        uint32_t entry =
            sample->time_ns || sample->trace
                ? intern_row(&index, view->entries, &empty, offsetof(struct view_entry, path))
                : g_array_append_val(view->entries, empty)->len - 1;
        view_entry(view, entry)->tally.weight[side] += sample->weight;
        view_entry(view, entry)->tally.count += sample->count;
        g_array_index(sample_entries, uint32_t, i) = entry;
    }
    intern_index_clear(&index);
    finish_entries(view, profile, view->options.root ? &root : NULL, first_entry);
}

static void measure_spread(struct view *view)
{
    autoptr(spread) spread = spread_new(view, 2);
    for (uint32_t path = 0; path < view->paths->len; path++) {
        spread_add(spread, 0, path);
        spread_add(spread, 1, path);
        spread_take(spread, 1, view_tally(view, path));
    }
    spread_take(spread, 0, &view->shown);
}

struct view *view_new(const struct selection sides[SIDE_COUNT], const struct view_options *options)
{
    struct view *view = view_new_empty(options);
    view->comparing = sides[AFTER].profile != NULL;
    view->sides[BEFORE].runs = MAX(sides[BEFORE].profile->runs, 1);
    view->sides[AFTER].runs = sides[AFTER].profile ? MAX(sides[AFTER].profile->runs, 1) : 0;
    if (view_runs(view) > SIDE_COUNT)
        view->run_weights = array_of(double);
    add_side(view, BEFORE, &sides[BEFORE]);
    if (sides[AFTER].profile)
        add_side(view, AFTER, &sides[AFTER]);
    if (view->run_weights)
        measure_spread(view);
    return view;
}

struct view *view_again(const struct view *view, const struct view_options *options)
{
    struct selection sides[SIDE_COUNT];
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        sides[side] = (struct selection){view->sides[side].profile, view->sides[side].samples,
                                         view->sides[side].scale};
    return view_new(sides, options);
}

struct view *view_of(const struct profile *profile, const struct view_options *options)
{
    g_autoptr(GArray) samples = profile_select(profile, NULL);
    return view_new((struct selection[SIDE_COUNT]){{profile, samples, 1}}, options);
}
