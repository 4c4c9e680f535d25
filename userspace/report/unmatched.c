#include "report/unmatched.h"

#include "report/groups.h"

#include <string.h>

#define LISTED_NAMES 8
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

/* Near misses first, and otherwise the heaviest. "" if no sample has the label. */
static char *list_names(const struct profile *profile, enum grouping by, const char *typed)
{
    g_autoptr(GArray) all = profile_select(profile, NULL);
    g_autoptr(GArray) groups = groups_split((struct selection[SIDE_COUNT]){{profile, all, 1}}, by);
    if (groups->len > LISTED_NAMES)
        g_array_sort_with_data(groups, likeliest_first, (void *)typed);
    GString *list = g_string_new(NULL);
    guint count = 0;
    for (guint i = 0; i < groups->len; i++) {
        const char *name = g_array_index(groups, struct group, i).name;
        if (!g_str_equal(name, GROUP_WITH_NO_NAME) && ++count <= LISTED_NAMES)
            g_string_append_printf(list, "%s%.*s", list->len ? ", " : "", SHOWN_BYTES, name);
    }
    if (count > LISTED_NAMES)
        g_string_append_printf(list, " and %u more", count - LISTED_NAMES);
    return g_string_free(list, false);
}

bool filter_check_names(const struct profile *profile, const struct profile_filter *filter,
                        const char *whole, GError **error)
{
    g_autofree char *pid = filter->pid ? g_strdup_printf("%u", filter->pid) : NULL;
    const struct {
        const char *option, *typed;
        enum grouping by;
        struct profile_filter alone;
    } selectors[] = {
#define SELECTOR(name, by) {#name, filter->name, by, {.name = filter->name}}
        {"pid", pid, BY_pid, {.pid = filter->pid}},
        SELECTOR(process, BY_title),
        SELECTOR(thread, BY_thread),
        SELECTOR(cgroup, BY_cgroup),
        SELECTOR(unit, BY_unit),
        SELECTOR(container, BY_container),
        SELECTOR(state, BY_state),
#undef SELECTOR
    };
    for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++) {
        const char *option = selectors[i].option, *typed = selectors[i].typed;
        g_autoptr(GArray) passing = typed ? profile_select(profile, &selectors[i].alone) : NULL;
        if (!passing || passing->len)
            continue;
        g_autofree char *names = list_names(profile, selectors[i].by, typed);
        if (!*names)
            return fail(error, "no sample passes --%s %s; %s has no %s labels", option, typed,
                        whole, option);
        return fail(error, "no sample passes --%s %s; %s has %s", option, typed, whole, names);
    }
    return true;
}
