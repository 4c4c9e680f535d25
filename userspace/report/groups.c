#include "report/groups.h"

#include "profile/intern.h"

#include <string.h>

static const char *const names[] = {
#define X(name) [BY_##name] = #name,
    GROUPINGS(X)
#undef X
};

const char *grouping_name(enum grouping by)
{
    return names[by];
}

bool grouping_parse(const char *text, enum grouping *by, GError **error)
{
    for (*by = BY_NOTHING + 1; *by < GROUPING_COUNT; ++*by)
        if (g_ascii_strcasecmp(text, names[*by]) == 0)
            return true;
#define X(name) " " #name
    return fail_usage(error, "--by takes one of" GROUPINGS(X) ", not '%s'", text);
#undef X
}

char *group_name(const struct profile *profile, uint32_t position, enum grouping by, bool with_ids)
{
    const struct profile_labels *labels = profile_labels(profile, position);
    const string_id texts[GROUPING_COUNT] = {
        [BY_process] = labels->process,     [BY_title] = labels->title ?: labels->process,
        [BY_pid] = labels->process,         [BY_thread] = labels->thread ?: labels->process,
        [BY_cgroup] = labels->cgroup,       [BY_unit] = labels->unit,
        [BY_container] = labels->container, [BY_state] = labels->state,
    };
    const char *text = profile_string(profile, texts[by]);
    uint32_t id = by == BY_pid ? labels->pid : by == BY_thread ? labels->tid : 0;
    if (id && with_ids)
        return g_strdup_printf("%s (%u)", text, id);
    return *text ? g_strdup(text) : NULL;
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

GArray *groups_split(const struct selection sides[SIDE_COUNT], enum grouping by)
{
    GArray *groups = array_of(struct group);
    g_array_set_clear_func(groups, clear_group);
    struct string_set seen; /* string N is the name of group N - 1 */
    string_set_init(&seen);

    for (enum side side = BEFORE; side < SIDE_COUNT && sides[side].profile; side++) {
        const struct profile *profile = sides[side].profile;
        g_autofree uint32_t *group_of_labels = g_new0(uint32_t, profile->labels->len);
        for (guint i = 0; i < sides[side].samples->len; i++) {
            uint32_t position = g_array_index(sides[side].samples, uint32_t, i);
            const struct profile_sample *sample = profile_sample(profile, position);
            uint32_t *number = &group_of_labels[sample->labels];
            if (!*number) {
                g_autofree char *name =
                    group_name(profile, sample->labels, by, !sides[AFTER].profile);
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
