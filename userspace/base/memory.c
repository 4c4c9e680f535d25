#include "base/memory.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#define UNLIMITED UINT64_MAX
/* Version 1 shows the absence of a limit as a number near 2^63. */
#define LEAST_UNLIMITED_BYTES (1ULL << 62)

/* The names that one version of the memory controller uses. */
struct controller {
    const char *file_system;
    const char *name; /* in /proc/self/cgroup and in the mount's options; version 2 has none */
    const char *limit_files[2];
    const char *usage_file;
    const char *cache_keys[2]; /* in memory.stat */
};

static const struct controller controllers[] = {
    {"cgroup2",
     "",
     {"memory.max", "memory.high"},
     "memory.current",
     {"active_file ", "inactive_file "}},
    /* The second limit includes the ancestors that a container cannot see. */
    {"cgroup",
     "memory",
     {"memory.limit_in_bytes", "memory.stat"},
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

/* Empty if it cannot be read. */
static char *read_text(const char *folder, const char *name)
{
    g_autofree char *path = g_strconcat(folder, "/", name, NULL);
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* The number after @key, on the first line that starts with it. */
static uint64_t number_after(const char *text, const char *key, uint64_t otherwise)
{
    while (!g_str_has_prefix(text, key) && (text = strchr(text, '\n')))
        text++;
    if (!text)
        return otherwise;
    char *end;
    uint64_t number = g_ascii_strtoull(text + strlen(key), &end, 10);
    return end == text + strlen(key) ? otherwise : number;
}

static uint64_t room_in_group(const struct controller *controller, const char *folder)
{
    uint64_t limit = UNLIMITED;
    for (size_t i = 0; i < G_N_ELEMENTS(controller->limit_files); i++) {
        g_autofree char *text = read_text(folder, controller->limit_files[i]);
        uint64_t alone = number_after(text, "", UNLIMITED);
        limit = MIN(limit, number_after(text, "hierarchical_memory_limit ", alone));
    }
    if (limit >= LEAST_UNLIMITED_BYTES)
        return UNLIMITED;

    g_autofree char *usage = read_text(folder, controller->usage_file);
    g_autofree char *stat = read_text(folder, "memory.stat");
    uint64_t used = number_after(usage, "", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(controller->cache_keys); i++)
        used -= MIN(used, number_after(stat, controller->cache_keys[i], 0));
    return limit - MIN(used, limit);
}

static bool lists(const char *list, const char *name)
{
    g_auto(GStrv) names = g_strsplit(list, ",", 0);
    return g_str_equal(list, name) || g_strv_contains((const char **)names, name);
}

/* Our group's path in the controller's hierarchy, or NULL. */
static char *own_group(const char *root, const struct controller *controller)
{
    g_autofree char *groups = read_text(root, "proc/self/cgroup");
    for (char *rest = groups, *line; (line = strsep(&rest, "\n"));) {
        g_auto(GStrv) fields = g_strsplit(line, ":", 3);
        if (g_strv_length(fields) == 3 && lists(fields[1], controller->name))
            return g_strdup(fields[2]);
    }
    return NULL;
}

/* Of @group and its ancestors, as far as the line of mountinfo shows them. */
static uint64_t room_in_mount(const char *root, const struct controller *controller,
                              const char *group, const char *line)
{
    const char *tail = strstr(line, " - cgroup");
    if (!tail)
        return UNLIMITED;
    /* ID, parent, device, the folder that is mounted, where; then type, source, options. */
    g_auto(GStrv) place = g_strsplit(line, " ", 6);
    g_auto(GStrv) kind = g_strsplit(tail + strlen(" - "), " ", 3);
    if (g_strv_length(place) < 6 || g_strv_length(kind) < 3 ||
        !g_str_equal(kind[0], controller->file_system) ||
        (*controller->name && !lists(kind[2], controller->name)))
        return UNLIMITED;
    g_autofree char *mounted = g_strcompress(place[3]);
    g_autofree char *mount_point = g_strcompress(place[4]);
    if (!g_str_has_prefix(group, mounted))
        return UNLIMITED;

    g_autofree char *folder = g_strconcat(root, mount_point, "/", group + strlen(mounted), NULL);
    const char *top = folder + strlen(root) + strlen(mount_point);
    uint64_t room = UNLIMITED;
    for (char *end = strchr(folder, '\0'); end && end >= top; end = strrchr(folder, '/')) {
        *end = '\0';
        uint64_t here = room_in_group(controller, folder);
        room = MIN(room, here);
    }
    return room;
}

uint64_t memory_room_bytes_under(const char *root)
{
    g_autofree char *machine = read_text(root, "proc/meminfo");
    uint64_t room = number_after(machine, "MemAvailable:", UNLIMITED >> 10) << 10;
    g_autofree char *mounts = read_text(root, "proc/self/mountinfo");
    g_auto(GStrv) lines = g_strsplit(mounts, "\n", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(controllers); i++) {
        g_autofree char *group = own_group(root, &controllers[i]);
        for (char **line = lines; group && *line; line++) {
            uint64_t here = room_in_mount(root, &controllers[i], group, *line);
            room = MIN(room, here);
        }
    }
    return room;
}

uint64_t memory_room_bytes(void)
{
    return memory_room_bytes_under("");
}

uint64_t memory_heap_bytes(void)
{
    g_autofree char *status = read_text("/proc/self", "status");
    return number_after(status, "RssAnon:", 0) << 10;
}

void memory_use_huge_pages(void *block, size_t size)
{
    /* Whole pages, or the mapping would be split, and realloc() could no longer move it. */
    size_t before = (uintptr_t)block % (size_t)getpagesize();
    if (size >= 4 * MIB)
        madvise((char *)block - before, before + size, MADV_HUGEPAGE);
}
