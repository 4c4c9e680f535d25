#include "profile/moved_functions.h"

#include <string.h>

#define SEVERAL (-1)

/* `NAME FILE`, or NULL for a function that is no script's or is anonymous. */
static char *name_without_line(const struct profile *profile,
                               const struct profile_function *function)
{
    const char *name = profile_string(profile, function->name);
    const char *colon = strrchr(name, ':');
    if (!colon || !g_ascii_isdigit(colon[1]))
        return NULL;
    const char *file = profile_string(profile, function->file);
    g_autofree char *place = g_strdup_printf(" %s:%u", file, function->start_line);
    const char *at = g_strrstr(name, place);
    if (!at || name + strcspn(name, "<({") < at || g_str_has_prefix(name, "block "))
        return NULL;
    return g_strndup(name, (size_t)(at - name) + 1 + strlen(file));
}

/* From such a name to its function's position + 1, or SEVERAL. */
static GHashTable *index_functions(const struct profile *profile)
{
    GHashTable *positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < profile->functions->len; i++) {
        char *name = name_without_line(profile, profile_function(profile, i));
        if (!name)
            continue;
        int position = g_hash_table_contains(positions, name) ? SEVERAL : (int)i + 1;
        g_hash_table_insert(positions, name, GINT_TO_POINTER(position));
    }
    return positions;
}

void profile_follow_moved_functions(struct profile *before, const struct profile *after)
{
    g_autoptr(GHashTable) old = index_functions(before);
    g_autoptr(GHashTable) new = index_functions(after);
    GHashTableIter each;
    g_hash_table_iter_init(&each, old);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);) {
        int from = GPOINTER_TO_INT(value), to = GPOINTER_TO_INT(g_hash_table_lookup(new, name));
        if (from > 0 && to > 0)
            profile_function(before, from - 1)->name = profile_intern(
                before, profile_string(after, profile_function(after, to - 1)->name));
    }
}
