#include "report/groups.h"

#include "profile/intern.h"
#include "report/display_names.h"

#include <string.h>

struct grouping grouping_of(const struct profile *profile, const char *by, bool with_ids,
                            bool no_kernel)
{
    bool by_activity = g_str_equal(by, GROUP_BY_ACTIVITY) && !profile->has_foreign_labels;
    return (struct grouping){profile,
                             by_activity ? LABEL_TITLE : profile_find_string(profile, by),
                             g_str_equal(by, GROUP_BY_BINARY),
                             by_activity,
                             no_kernel,
                             with_ids};
}

static uint32_t leaf_source(const struct grouping *grouping, const struct profile_sample *sample)
{
    const struct profile *profile = grouping->profile;
    const uint32_t *frames = profile_frames(profile, sample->stack);
    uint32_t depth = profile_stack(profile, sample->stack)->depth;
    bool no_kernel = grouping->no_kernel || labels_are_of_wait(profile, sample->labels);
    for (uint32_t i = 0; no_kernel && i < depth; i++) {
        uint32_t mapping = profile_location(profile, frames[i])->mapping;
        if (profile_mapping(profile, mapping)->kind != CODE_KERNEL)
            return mapping + 1;
    }
    return depth ? profile_location(profile, frames[0])->mapping + 1 : 0;
}

uint32_t group_source(const struct grouping *grouping, const struct profile_sample *sample)
{
    return grouping->by_binary ? leaf_source(grouping, sample)
                               : labels_set_of(sample, grouping->key);
}

/* The value of @key or of its nearest stand-in. */
static char *spell_value(const struct profile *profile, uint32_t set, string_id key)
{
    for (; key; key = label_info(key)->stand_in) {
        struct label_span values = labels_find(profile, set, key);
        if (values.count)
            return labels_spell(profile, values);
    }
    return NULL;
}

static char *binary_name(const struct profile *profile, uint32_t mapping)
{
    const char *name =
        name_of_file(profile_string(profile, profile_mapping(profile, mapping)->path));
    return *name ? g_strdup(name) : NULL;
}

/*
 * A server's title gives its role, then its client and what it is doing at the moment:
 * "postgres: app shop 10.0.0.7(51234) UPDATE", "postgres: startup recovering 000000010000000A".
 */
static char *shorten_title(char *title, bool keeps_activity)
{
    static GRegex *passing;
    if (g_once_init_enter(&passing))
        g_once_init_leave(&passing,
                          g_regex_new(" (\\S+\\(\\d+\\)|\\[local\\]|for PID \\d+|[0-9A-F]{24}\\S*|"
                                      "[0-9A-F]+/[0-9A-F]{6,8})(?= |$)",
                                      G_REGEX_RAW, 0, NULL));
    g_autofree char *whole = title;
    g_auto(GStrv) parts = g_regex_split(passing, whole, 0);
    GString *kept = g_string_new(parts[0]);
    /* The matches lie between the parts. */
    for (guint i = 2; keeps_activity && i < g_strv_length(parts); i += 2)
        g_string_append(kept, parts[i]);
    return g_string_free(kept, !kept->len);
}

char *group_name(const struct grouping *grouping, uint32_t source)
{
    const struct profile *profile = grouping->profile;
    if (grouping->by_binary)
        return source ? binary_name(profile, source - 1) : NULL;
    const struct label_info *info = label_info(grouping->key);
    struct label_span ids = labels_find(profile, source, grouping->key);
    if (grouping->key == LABEL_TITLE && ids.count && !profile->has_foreign_labels)
        return shorten_title(labels_spell(profile, ids), grouping->by_activity);
    if (!(info->traits & LABEL_IS_ID) || !ids.count)
        return spell_value(profile, source, grouping->key);

    g_autofree char *name = spell_value(profile, source, info->stand_in);
    if (name && !grouping->with_ids)
        return g_steal_pointer(&name);
    g_autofree char *id = labels_spell(profile, ids);
    return name ? g_strdup_printf("%s (%s)", name, id) : g_steal_pointer(&id);
}

static void clear_group(void *data)
{
    struct group *group = data;
    g_free(group->name);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        g_array_unref(group->sides[side].samples);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1) : strcmp(a->name, b->name);
}

static void add_group(GArray *groups, const char *name, const struct selection sides[SIDE_COUNT])
{
    struct group group = {.name = g_strdup(name)};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        group.sides[side] = sides[side];
        group.sides[side].samples = array_of(uint32_t);
    }
    g_array_append_val(groups, group);
}

GArray *groups_split(const struct selection sides[SIDE_COUNT], const char *by, bool no_kernel)
{
    GArray *groups = array_of(struct group);
    g_array_set_clear_func(groups, clear_group);
    struct string_set seen; /* string N is the name of group N - 1 */
    string_set_init(&seen);

    for (enum side side = BEFORE; side < SIDE_COUNT && sides[side].profile; side++) {
        const struct profile *profile = sides[side].profile;
        struct grouping grouping = grouping_of(profile, by, !sides[AFTER].profile, no_kernel);
        g_autofree uint32_t *group_of_source =
            g_new0(uint32_t, MAX(profile->label_sets->len, profile->mappings->len + 1));
        for (guint i = 0; i < sides[side].samples->len; i++) {
            uint32_t position = g_array_index(sides[side].samples, uint32_t, i);
            const struct profile_sample *sample = profile_sample(profile, position);
            uint32_t source = group_source(&grouping, sample), *number = &group_of_source[source];
            if (!*number) {
                g_autofree char *name = group_name(&grouping, source);
                *number = string_set_add(&seen, name ?: GROUP_WITH_NO_NAME);
            }
            if (*number > groups->len)
                add_group(groups, seen.strings->pdata[*number], sides);
            struct group *group = &g_array_index(groups, struct group, *number - 1);
            group->weight += sample->weight;
            g_array_append_val(group->sides[side].samples, position);
        }
    }
    string_set_clear(&seen);
    g_array_sort(groups, heaviest_first);
    return groups;
}
