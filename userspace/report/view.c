#include "report/view.h"

#include "profile/merge.h"
#include "profile/totals.h"
#include "report/names.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#define CACHE_SLOTS_PER_ENTRY 256

/* What a location or a function of the profile became. */
struct resolved {
    uint32_t key; /* its position in the profile + 1 */
    uint32_t frame;
    struct word_run inlined; /* in builder->resolved_frames, outermost first */
    uint32_t name;
    bool focused, ignored, in_kernel;
};

/* The frames that a set of labels puts before a stack, or INTERN_NONE. */
struct prefix {
    uint32_t labels, group, stop;
};

/*
 * The two caches are direct-mapped and no larger than the samples can fill, so that the view of one
 * small process in a large profile costs little. A miss only repeats work.
 */
struct builder {
    struct view *view;
    const struct profile *profile;
    struct resolved *locations, *functions;
    uint32_t cache_mask;
    GArray *resolved_frames, *prefixes, *path;
    struct intern_index prefix_index;
};

void view_free(struct view *view)
{
    for (enum side side = BEFORE; side < SIDE_COUNT && view->sides[side].profile; side++) {
        g_array_unref(view->sides[side].samples);
        g_array_unref(view->sides[side].sample_entries);
    }
    GArray *arrays[] = {view->functions,   view->frames,  view->paths,
                        view->path_frames, view->tallies, view->entries};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    string_set_clear(&view->strings);
    intern_index_clear(&view->function_index);
    intern_index_clear(&view->frame_index);
    intern_index_clear(&view->path_index);
    g_hash_table_unref(view->file_of_build);
    g_free(view);
}

static uint32_t add_text(struct view *view, const char *untrusted)
{
    g_autofree char *text = name_printable(untrusted);
    return string_set_add(&view->strings, text);
}

static uint32_t add_frame(struct view *view, struct view_function function, uint32_t location)
{
    struct view_frame frame = {.flags = function.flags, .location = location};
    function.flags &= ~(uint32_t)(FRAME_INLINED | FRAME_GUESSED);
    if (view->comparing)
        frame.flags = function.flags;
    frame.function = intern_row(&view->function_index, view->functions, &function,
                                offsetof(struct view_function, binary));
    if (view_function(view, frame.function)->binary != function.binary)
        view_function(view, frame.function)->binary = add_text(view, "(several)");
    return intern_row(&view->frame_index, view->frames, &frame, sizeof(frame));
}

static uint32_t add_marker(struct view *view, const char *untrusted, uint32_t flags)
{
    return add_frame(view, (struct view_function){add_text(view, untrusted), flags, 0}, 0);
}

/* When comparing, a renamed copy of a binary goes by the name that it had first. */
static const char *file_name(struct builder *builder, const struct profile_mapping *mapping)
{
    const char *name = name_of_file(profile_string(builder->profile, mapping->path));
    if (!builder->view->comparing || !mapping->build_id)
        return name;
    char *build_id = (char *)profile_string(builder->profile, mapping->build_id);
    if (!g_hash_table_contains(builder->view->file_of_build, build_id))
        g_hash_table_insert(builder->view->file_of_build, build_id, (char *)name);
    return g_hash_table_lookup(builder->view->file_of_build, build_id);
}

static struct resolved resolve_name(struct view *view, const char *untrusted)
{
    const struct view_options *options = &view->options;
    struct resolved resolved = {.name = add_text(view, *untrusted ? untrusted : "[unknown]")};
    const char *name = view_string(view, resolved.name);
    resolved.focused = options->focus && g_regex_match(options->focus, name, 0, NULL);
    resolved.ignored = options->ignore && g_regex_match(options->ignore, name, 0, NULL);
    if (view->comparing) {
        g_autofree char *stable = name_without_build_suffixes(name);
        resolved.name = string_set_add(&view->strings, stable);
    }
    return resolved;
}

static struct resolved resolve_function(struct builder *builder, uint32_t position,
                                        const char *file)
{
    const struct profile_function *function = profile_function(builder->profile, position);
    const char *name = profile_string(builder->profile, function->name);
    const char *offset = function->system_name ? NULL : g_strrstr(name, "+0x");
    if (offset && builder->view->comparing) {
        g_autofree char *renamed = g_strconcat(file, offset, NULL);
        return resolve_name(builder->view, renamed);
    }
    struct resolved *cached = &builder->functions[position & builder->cache_mask];
    if (cached->key != position + 1) {
        *cached = resolve_name(builder->view, name);
        cached->key = position + 1;
    }
    return *cached;
}

static uint32_t name_with_line(struct builder *builder, uint32_t name,
                               const struct profile_line *line)
{
    string_id source = profile_function(builder->profile, line->function)->file;
    if (!line->line)
        return name;
    g_autofree char *text = g_strdup_printf("%s %s:%u", view_string(builder->view, name),
                                            profile_string(builder->profile, source), line->line);
    return add_text(builder->view, text);
}

static struct resolved resolve_location(struct builder *builder, uint32_t position)
{
    struct view *view = builder->view;
    const struct profile_location *location = profile_location(builder->profile, position);
    const struct profile_mapping *mapping = profile_mapping(builder->profile, location->mapping);
    const char *file = file_name(builder, mapping);
    struct view_function function = {
        .flags = (mapping->kind == CODE_KERNEL ? FRAME_KERNEL : 0) |
                 (mapping->kind == CODE_JIT ? FRAME_JIT : 0) |
                 (location->guessed ? FRAME_GUESSED : 0),
        .binary = add_text(view, file),
    };
    struct resolved result = {.key = position + 1,
                              .inlined.first = builder->resolved_frames->len,
                              .in_kernel = mapping->kind == CODE_KERNEL};

    for (uint32_t i = MAX(location->line_count, 1); i-- > 0; function.flags |= FRAME_INLINED) {
        struct resolved named;
        if (location->line_count) {
            const struct profile_line *line =
                profile_line(builder->profile, location->first_line + i);
            named = resolve_function(builder, line->function, file);
            if (view->options.lines)
                named.name = name_with_line(builder, named.name, line);
        } else {
            g_autofree char *text =
                g_strdup_printf("%s%s0x%" PRIx64, file, *file ? "+" : "", location->address);
            named = resolve_name(view, text);
        }
        result.focused |= named.focused;
        result.ignored |= named.ignored;
        if (function.flags & FRAME_INLINED && view->options.no_inline)
            continue;
        function.name = named.name;
        uint32_t frame = add_frame(view, function, view->options.keep_locations ? position : 0);
        if (function.flags & FRAME_INLINED) {
            g_array_append_val(builder->resolved_frames, frame);
            result.inlined.length++;
        } else {
            result.frame = frame;
        }
    }
    return result;
}

static struct prefix find_prefix(struct builder *builder, uint32_t labels)
{
    struct view *view = builder->view;
    struct prefix empty = {labels, INTERN_NONE, INTERN_NONE};
    uint32_t known = builder->prefixes->len;
    uint32_t position =
        intern_row(&builder->prefix_index, builder->prefixes, &empty, sizeof(labels));
    struct prefix *prefix = &g_array_index(builder->prefixes, struct prefix, position);
    if (position < known)
        return *prefix;

    enum grouping root = view->options.root;
    g_autofree char *group = group_name(builder->profile, labels, root, !view->comparing);
    /* Another program's profile may have no processes. */
    if (group || (root != BY_NOTHING && root != BY_process))
        prefix->group = add_marker(view, group ?: GROUP_WITH_NO_NAME, FRAME_GROUP);
    const char *stop =
        profile_string(builder->profile, profile_labels(builder->profile, labels)->stop);
    if (stop_from_label(stop) != STOP_COMPLETE && stop_from_label(stop) != STOP_KERNEL_ONLY) {
        g_autofree char *marker = g_strdup_printf("[%s]", stop);
        prefix->stop = add_marker(view, marker, FRAME_STOP);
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
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch(&builder->locations[locations[i] & builder->cache_mask]);
    for (uint32_t i = count; i-- > 0;) {
        struct resolved *cached = &builder->locations[locations[i] & builder->cache_mask];
        if (cached->key != locations[i] + 1)
            *cached = resolve_location(builder, locations[i]);
        focused |= cached->focused;
        ignored |= cached->ignored;
        was_in_user |= !cached->in_kernel;
        if (cached->in_kernel && was_in_user && view->options.no_kernel)
            continue;
        push_frame(builder->path, &depth, cached->frame);
        for (uint32_t j = 0; j < cached->inlined.length; j++)
            push_frame(
                builder->path, &depth,
                g_array_index(builder->resolved_frames, uint32_t, cached->inlined.first + j));
    }
    if (!focused || ignored)
        return INTERN_NONE;
    if (!depth)
        push_frame(builder->path, &depth, add_marker(view, "[no stack]", FRAME_STOP));

    uint32_t *frames = (uint32_t *)builder->path->data;
    if (view->options.inverted)
        reverse(frames + root_depth, depth - root_depth);
    return intern_run(&view->path_index, view->paths, view->path_frames, frames, depth);
}

/*
 * Samples arrive roughly as a Poisson process, so n of weight w have a variance of n × w². A wait
 * that is longer than the period is measured, not sampled, and events with a period of 1 are
 * counted.
 */
static double sampling_variance(const struct profile *profile, int64_t weight, int64_t count)
{
    if (!count || profile->period == 1)
        return 0;
    double each = (double)weight / (double)count;
    return (double)weight * (profile->period ? MIN(each, (double)profile->period) : each);
}

static void finish_entry(struct builder *builder, struct view_entry *entry)
{
    struct view *view = builder->view;
    struct view_side *side = &view->sides[entry->side];
    int64_t *weight = &entry->tally.weight[entry->side];
    entry->tally.variance = sampling_variance(builder->profile, *weight, entry->tally.count) *
                            side->scale * side->scale;
    if (side->scale != 1)
        *weight = llround((double)*weight * side->scale);

    struct prefix prefix = find_prefix(builder, entry->labels);
    side->whole_weight += *weight;
    side->whole_count += entry->tally.count;
    if (prefix.stop != INTERN_NONE)
        side->incomplete_weight += *weight;

    entry->path = add_path(builder, entry->stack, prefix);
    if (entry->path == INTERN_NONE)
        return;
    g_array_set_size(view->tallies, view->paths->len);
    tally_add(view_tally(view, entry->path), &entry->tally);
    tally_add(&view->shown, &entry->tally);
}

static void finish_entries(struct view *view, const struct profile *profile, uint32_t first)
{
    size_t wanted = MIN(MAX(profile->locations->len, profile->functions->len),
                        (size_t)(view->entries->len - first) * CACHE_SLOTS_PER_ENTRY);
    size_t slots = (size_t)1 << g_bit_storage(wanted);
    g_autofree struct resolved *locations = g_new0(struct resolved, slots);
    g_autofree struct resolved *functions = g_new0(struct resolved, slots);
    g_autoptr(GArray) resolved_frames = array_of(uint32_t);
    g_autoptr(GArray) prefixes = array_of(struct prefix);
    g_autoptr(GArray) path = array_of(uint32_t);
    struct builder builder = {
        view,     profile, locations, functions, (uint32_t)slots - 1, resolved_frames,
        prefixes, path,    {0}};
    for (uint32_t i = first; i < view->entries->len; i++)
        finish_entry(&builder, view_entry(view, i));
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
    };

    uint32_t first_entry = view->entries->len;
    struct intern_index index = {0};
    for (guint i = 0; i < samples->len; i++) {
        const struct profile_sample *sample =
            profile_sample(profile, g_array_index(samples, uint32_t, i));
        struct view_entry empty = {.side = side, .stack = sample->stack, .labels = sample->labels};
        uint32_t entry =
            intern_row(&index, view->entries, &empty, offsetof(struct view_entry, path));
        view_entry(view, entry)->tally.weight[side] += sample->weight;
        view_entry(view, entry)->tally.count += sample->count;
        g_array_index(sample_entries, uint32_t, i) = entry;
    }
    intern_index_clear(&index);
    finish_entries(view, profile, first_entry);
}

struct view *view_new(const struct selection sides[SIDE_COUNT], const struct view_options *options)
{
    struct view *view = g_new0(struct view, 1);
    if (options)
        view->options = *options;
    string_set_init(&view->strings);
    view->functions = array_of(struct view_function);
    view->frames = array_of(struct view_frame);
    view->paths = array_of(struct word_run);
    view->path_frames = array_of(uint32_t);
    view->tallies = array_of(struct tally);
    view->entries = array_of(struct view_entry);
    view->file_of_build = g_hash_table_new(g_str_hash, g_str_equal);
    view->comparing = sides[AFTER].profile != NULL;
    for (enum side side = BEFORE; side <= view->comparing; side++)
        add_side(view, side, &sides[side]);
    return view;
}

struct view *view_of(const struct profile *profile, const struct view_options *options)
{
    g_autoptr(GArray) samples = profile_select(profile, NULL);
    return view_new((struct selection[SIDE_COUNT]){{profile, samples, 1}}, options);
}
