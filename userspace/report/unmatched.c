#include "report/unmatched.h"

#include "profile/intern.h"

#include <string.h>

#define LISTED_NAMES 8
#define LISTED_KEYS 32
#define SHOWN_BYTES 80
#define MAX_TYPOS 2

/* The fewest edits that turn @typed into some start of @name. */
static size_t typos_between(const char *typed, const char *name)
{
    size_t length = strnlen(typed, SHOWN_BYTES), row[SHOWN_BYTES + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    size_t fewest = length;
    for (size_t at = 0; name[at] && at < length + MAX_TYPOS; at++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced =
                diagonal + (g_ascii_tolower(typed[i - 1]) != g_ascii_tolower(name[at]));
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
        fewest = MIN(fewest, row[length]);
    }
    return fewest;
}

static int likeliest_first(const void *left, const void *right, void *typed)
{
    size_t a = typos_between(typed, ((const struct group *)left)->name);
    size_t b = typos_between(typed, ((const struct group *)right)->name);
    return (int)MIN(a, MAX_TYPOS + 1) - (int)MIN(b, MAX_TYPOS + 1);
}

/* One part of a filter, as it was typed: --@option @argument. */
struct selector {
    const char *option, *argument;
    const char *key, *listed_by, *value;
    struct profile_filter alone;
};

static GArray *samples_with_key(const struct profile *profile, const char *name)
{
    string_id key = profile_find_string(profile, name);
    GArray *samples = array_of(uint32_t);
    for (uint32_t i = 0; i < profile->samples->len; i++)
        if (labels_find(profile, labels_set_of(profile_sample(profile, i), key), key).count)
            g_array_append_val(samples, i);
    return samples;
}

/* Near misses first, and otherwise the heaviest. NULL if no sample has the label. */
static char *list_names(const struct profile *profile, const struct selector *selector)
{
    g_autoptr(GArray) samples = samples_with_key(profile, selector->key);
    if (!samples->len)
        return NULL;
    g_autoptr(GArray) groups = groups_split((struct selection[SIDE_COUNT]){{profile, samples, 1}},
                                            selector->listed_by, false);
    if (groups->len > LISTED_NAMES)
        g_array_sort_with_data(groups, likeliest_first, (void *)selector->value);
    GString *list = g_string_new(NULL);
    for (guint i = 0; i < MIN(groups->len, LISTED_NAMES); i++)
        g_string_append_printf(list, "%s%.*s", i ? ", " : "", SHOWN_BYTES,
                               g_array_index(groups, struct group, i).name);
    if (groups->len > LISTED_NAMES)
        g_string_append_printf(list, " and %u more", groups->len - LISTED_NAMES);
    return g_string_free(list, false);
}

static char *describe_lack(const struct profile *profile, const char *key, const char *whole)
{
    g_autoptr(GArray) keys = labels_keys(profile);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s has no %s labels%s", whole, key, keys->len ? "" : ", nor any others");
    for (guint i = 0; i < MIN(keys->len, LISTED_KEYS); i++)
        g_string_append_printf(text, "%s%.*s", i ? ", " : ", only ", SHOWN_BYTES,
                               profile_string(profile, g_array_index(keys, string_id, i)));
    if (keys->len > LISTED_KEYS)
        g_string_append_printf(text, " and %u more", keys->len - LISTED_KEYS);
    return g_string_free(text, false);
}

static bool check_selector(const struct profile *profile, const struct selector *selector,
                           const char *whole, GError **error)
{
    g_autoptr(GArray) passing =
        selector->argument ? profile_select(profile, &selector->alone) : NULL;
    if (!passing || passing->len)
        return true;
    g_autofree char *names = list_names(profile, selector);
    g_autofree char *instead = names ? g_strdup_printf("%s has %s", whole, names)
                                     : describe_lack(profile, selector->key, whole);
    return fail(error, "no sample passes --%s %s; %s", selector->option, selector->argument,
                instead);
}

bool filter_check_names(const struct profile *profile, const struct profile_filter *filter,
                        const char *whole, GError **error)
{
    g_autofree char *pid = filter->pid ? g_strdup_printf("%u", filter->pid) : NULL;
    const struct selector selectors[] = {
#define SELECTOR(name, by) {#name, filter->name, #name, by, filter->name, {.name = filter->name}}
        {"pid", pid, "pid", "pid", pid, {.pid = filter->pid}},
        SELECTOR(process, "title"),
        SELECTOR(thread, "thread"),
        SELECTOR(cgroup, "cgroup"),
        SELECTOR(unit, "unit"),
        SELECTOR(container, "container"),
        SELECTOR(state, "state"),
#undef SELECTOR
    };
    for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++)
        if (!check_selector(profile, &selectors[i], whole, error))
            return false;
    for (char **where = filter->where; where && *where; where++) {
        g_auto(GStrv) halves = g_strsplit(*where, "=", 2);
        char *alone[] = {*where, NULL};
        struct selector selector = {"where",   *where,    halves[0],
                                    halves[0], halves[1], {.where = alone}};
        if (!check_selector(profile, &selector, whole, error))
            return false;
    }
    return true;
}

static bool can_group(const struct profile *profile, const char *by)
{
    const struct label_info *info = label_info(label_key_named(by));
    if (info->traits & LABEL_ALWAYS_SOUGHT && !profile->has_foreign_labels)
        return true;
    g_autoptr(GArray) samples = samples_with_key(profile, by);
    return samples->len || g_str_equal(by, GROUP_BY_BINARY) ||
           (g_str_equal(by, GROUP_BY_ACTIVITY) && !profile->has_foreign_labels);
}

bool grouping_check(const char **by, const struct selection sides[SIDE_COUNT], GError **error)
{
    g_autofree char *lower = g_ascii_strdown(*by, -1);
    const char *known = g_str_equal(lower, GROUP_BY_BINARY)
                            ? GROUP_BY_BINARY
                            : label_info(label_key_named(lower))->name;
    const char *spellings[] = {*by, known};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings) && spellings[i]; i++)
        for (enum side side = BEFORE; side < SIDE_COUNT && sides[side].profile; side++)
            if (can_group(sides[side].profile, spellings[i])) {
                *by = spellings[i];
                return true;
            }
    g_autofree char *lack = describe_lack(sides[BEFORE].profile, *by, "the capture");
    return fail_usage(error, "--by takes " GROUP_BY_BINARY " or a label's key; %s", lack);
}
