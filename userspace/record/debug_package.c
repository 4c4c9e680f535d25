#include "record/debug_package.h"

#include "base/memory.h"
#include "sandbox/worker.h"

#include <stdbool.h>
#include <string.h>

/* It reads every package's list of files. A hint is not worth running out of memory for. */
#define DPKG_QUERY_BYTES (96 * MIB)

static char *debug_package_of(const char *package)
{
    /* Older than the automatic -dbgsym packages, and in the main archive. */
    g_autoptr(GRegex) by_hand =
        g_regex_new("^(?:lib(?=python))?(libc6$|openjdk-\\d+|python3\\.\\d+)", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_utf8_validate(package, -1, NULL) || !g_regex_match(by_hand, package, 0, &match))
        return g_strconcat(package, "-dbgsym", NULL);
    return g_match_info_expand_references(match, "\\1-dbg", NULL);
}

/* dpkg may know /usr/lib/x as /lib/x, from before the two folders were merged. */
static const char *before_usr_merge(const char *path)
{
    return g_str_has_prefix(path, "/usr/") ? path + strlen("/usr") : path;
}

GHashTable *debug_packages_find(const char *const *paths)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "/usr/bin/dpkg-query", "--search", "--", NULL);
    for (const char *const *path = paths; *path; path++)
        if (g_path_is_absolute(*path))
            g_strv_builder_add_many(words, *path, before_usr_merge(*path), NULL);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    g_autofree char *listing = NULL;
    if (worker_memory_ration() >= DPKG_QUERY_BYTES)
        g_spawn_sync(NULL, argv, (char *[]){NULL}, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &listing,
                     NULL, NULL, NULL);

    /* Each line is "PACKAGE[:ARCHITECTURE]: PATH", or prose about a diversion. */
    GHashTable *packages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(GStrv) lines = g_strsplit(listing ?: "", "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *found = strchr(*line, ' ');
        if (!found || found[1] != '/')
            continue;
        g_autofree char *package = g_strndup(*line, strcspn(*line, ":"));
        for (const char *const *path = paths; *path; path++)
            if (g_str_equal(before_usr_merge(found + 1), before_usr_merge(*path)))
                g_hash_table_insert(packages, g_strdup(*path), debug_package_of(package));
    }
    return packages;
}

char *debug_package_steps(const char *package)
{
    g_autofree char *system = g_get_os_info(G_OS_INFO_KEY_ID);
    g_autofree char *release = g_get_os_info(G_OS_INFO_KEY_VERSION_CODENAME);
    if (!g_str_has_suffix(package, "-dbgsym"))
        return g_strdup_printf("install %s", package);
    if (g_strcmp0(system, "debian") != 0 || !release)
        return g_strdup_printf("install %s from your distribution's archive of debug symbols "
                               "(Ubuntu's is called ddebs)",
                               package);
    return g_strdup_printf(
        "install %s: in apt's sources, copy the line for %s with debian-debug for "
        "debian and %s-debug for %s, and run `apt update`",
        package, release, release, release);
}
