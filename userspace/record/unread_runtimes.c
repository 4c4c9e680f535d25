#include "record/unread_runtimes.h"

#include "binaries/binary.h"
#include "profile/intern.h"
#include "report/display_names.h"
#include "symbols/unnamed.h"

#include <string.h>

/* So many letters of a title begin the runtime's names: "Lua" of "LuaJIT", for lua_pcall(). */
#define STEM_LENGTH 3

/* For each mapping, its runtime's position in @list, or INTERN_NONE. Copies share an entry. */
static uint32_t *list_mappings(const struct profile *profile, bool is_imported, GArray *list)
{
    uint32_t *positions = g_new(uint32_t, profile->mappings->len);
    struct intern_index index = {0};
    for (uint32_t i = 0; i < profile->mappings->len; i++) {
        const struct binary *binary = profile_mapping(profile, i)->binary;
        const struct runtime_descriptor *runtime = binary ? binary_runtime(binary) : NULL;
        positions[i] = INTERN_NONE;
        if (!runtime)
            continue;
        struct unread_runtime entry = {.cause = runtime->kind == RUNTIME_OTHER ? UNREAD_RUNTIME
                                                : runtime->flags & RUNTIME_READABLE
                                                    ? UNREAD_IMPORTED
                                                    : UNREAD_VERSION};
        memcpy(entry.title, runtime->title, strnlen(runtime->title, sizeof(runtime->title)));
        if (entry.cause != UNREAD_IMPORTED || is_imported)
            positions[i] = intern_row(&index, list, &entry, sizeof(entry.title));
    }
    intern_index_clear(&index);
    return positions;
}

static bool has_stem_of(const char *name, const char *title)
{
    name += g_str_has_prefix(name, "lib") ? strlen("lib") : 0;
    return g_ascii_strncasecmp(name, title, MIN(strlen(title), STEM_LENGTH)) == 0;
}

/* A server that has Lua linked in spends most of its time in code of its own. */
static bool is_runtimes_code(const struct profile *profile, const struct profile_location *location,
                             const struct unread_runtime *runtime)
{
    const char *path = profile_string(profile, profile_mapping(profile, location->mapping)->path);
    if (runtime->cause != UNREAD_RUNTIME || has_stem_of(name_of_file(path), runtime->title))
        return true;
    if (!location_is_named(profile, location))
        return false;
    uint32_t outermost = location->first_line + location->line_count - 1;
    string_id name = profile_function(profile, profile_line(profile, outermost)->function)->name;
    return has_stem_of(profile_string(profile, name), runtime->title);
}

/* A sample counts for its innermost runtime. */
static void count_sample(const struct profile *profile, const struct profile_sample *sample,
                         const uint32_t *positions, GArray *list)
{
    const uint32_t *frames = profile_frames(profile, sample->stack);
    struct unread_runtime *found = NULL;
    bool has_perf_map = false;
    for (uint32_t i = 0; i < profile_stack(profile, sample->stack)->depth; i++) {
        const struct profile_location *location = profile_location(profile, frames[i]);
        uint32_t mapping = location->mapping;
        has_perf_map |=
            profile_mapping_is_perf_map(profile, mapping) && location_is_named(profile, location);
        if (found || positions[mapping] == INTERN_NONE)
            continue;
        struct unread_runtime *runtime =
            &g_array_index(list, struct unread_runtime, positions[mapping]);
        found = is_runtimes_code(profile, location, runtime) ? runtime : NULL;
    }
    if (found) {
        found->share += (double)sample->count;
        found->has_perf_map |= has_perf_map;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct unread_runtime *a = left, *b = right;
    return (a->share < b->share) - (a->share > b->share);
}

GArray *unread_runtimes_list(const struct profile *profile, bool is_imported)
{
    GArray *list = array_of(struct unread_runtime);
    g_autofree uint32_t *positions = list_mappings(profile, is_imported, list);
    double total = 0;
    for (uint32_t i = 0; list->len && i < profile->samples->len; i++) {
        count_sample(profile, profile_sample(profile, i), positions, list);
        total += (double)profile_sample(profile, i)->count;
    }
    for (uint32_t i = 0; i < list->len; i++)
        g_array_index(list, struct unread_runtime, i).share /= MAX(total, 1);
    g_array_sort(list, largest_first);
    return list;
}
