#include "profile/filter.h"

#include "profile/intern.h"
#include "profile/labels.h"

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

static bool passes_names(const struct profile *profile, uint32_t set,
                         const struct profile_filter *filter)
{
#define TEXT(key) labels_text(profile, set, LABEL_##key)
    return (is_task(filter->process, TEXT(PROCESS)) ||
            starts_title(filter->process, TEXT(TITLE))) &&
           is_task(filter->thread, TEXT(THREAD)) && is_named(filter->state, TEXT(STATE)) &&
           is_unit(filter->unit, TEXT(UNIT)) &&
           (!filter->container || g_str_has_prefix(TEXT(CONTAINER), filter->container)) &&
           (!filter->cgroup || is_within_cgroup(filter->cgroup, TEXT(CGROUP))) &&
           (!filter->pid || filter->pid == labels_number(profile, set, LABEL_PID));
#undef TEXT
}

bool filter_names_labels(const struct profile_filter *filter)
{
    return filter->process || filter->unit || filter->container || filter->cgroup ||
           filter->thread || filter->state || filter->pid || filter->where;
}

bool filter_check_where(const struct profile_filter *filter, GError **error)
{
    for (char **where = filter->where; where && *where; where++) {
        const char *equals = strchr(*where, '=');
        if (!equals || equals == *where || !equals[1])
            return fail_usage(error, "--where takes KEY=VALUE, not '%s'", *where);
    }
    return true;
}

/* Why samples with some set are left out. */
struct verdict {
    bool fails_as_labels, fails_as_trace;
};

static void judge_where(const struct profile *profile, const char *where, struct verdict *verdicts)
{
    g_auto(GStrv) halves = g_strsplit(where, "=", 2);
    string_id key = profile_find_string(profile, halves[0]);
    for (uint32_t set = 0; set < profile->label_sets->len; set++) {
        if (labels_include(profile, labels_find(profile, set, key), halves[1]))
            continue;
        if (label_is_of_trace(key))
            verdicts[set].fails_as_trace = true;
        else
            verdicts[set].fails_as_labels = true;
    }
}

static struct verdict *judge_sets(const struct profile *profile,
                                  const struct profile_filter *filter)
{
    struct verdict *verdicts = g_new0(struct verdict, profile->label_sets->len);
    if (!filter_names_labels(filter))
        return verdicts;
    for (uint32_t set = 0; set < profile->label_sets->len; set++)
        verdicts[set].fails_as_labels = !passes_names(profile, set, filter);
    for (char **where = filter->where; where && *where; where++)
        judge_where(profile, *where, verdicts);
    return verdicts;
}

GArray *profile_select(const struct profile *profile, const struct profile_filter *filter)
{
    static const struct profile_filter everything;
    filter = filter ?: &everything;
    g_autofree struct verdict *verdicts = judge_sets(profile, filter);
    GArray *selected = g_array_set_size(array_of(uint32_t), profile->samples->len);
    uint32_t count = 0;
    for (uint32_t i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        bool in_time =
            !sample->time_ns || (sample->time_ns >= filter->since_ns &&
                                 (!filter->until_ns || sample->time_ns < filter->until_ns));
        if (in_time && !verdicts[sample->labels].fails_as_labels &&
            !verdicts[sample->trace].fails_as_trace)
            g_array_index(selected, uint32_t, count++) = i;
    }
    return g_array_set_size(selected, count);
}

void profile_clip_waits(struct profile *profile, const struct profile_filter *filter)
{
    for (uint32_t i = 0; i < profile->samples->len; i++) {
        struct profile_sample *sample = profile_sample(profile, i);
        if (!sample->time_ns || !labels_are_of_wait(profile, sample->labels))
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

static bool has_weight(G_GNUC_UNUSED struct profile *profile, struct profile_sample *sample,
                       G_GNUC_UNUSED void *context)
{
    return sample->weight || sample->count;
}

void profile_drop_weightless(struct profile *profile)
{
    if (profile->sample_size > sizeof(struct profile_sample))
        profile_edit_samples(profile, has_weight, NULL);
}
