#include "sampler/cgroup_paths.h"

#include "bpf/cgroup_report.h"
#include "bpf/records.h"

#include <poll.h>
#include <sampler.skel.h>
#include <string.h>

#define GENERATION_PATHS 8192
#define MAX_WAITS_FOR_REPORT 100

struct cgroup_paths {
    struct sampler_bpf *skeleton;
    struct ring_buffer *reports;
    GHashTable *recent, *older; /* by ID; "" where the path was too long */
};

void cgroup_paths_configure(struct sampler_bpf *skeleton)
{
    /* The kernel lists version 2, as hierarchy 0, once anyone on the machine has mounted it. */
    g_autofree char *own = NULL;
    skeleton->rodata->only_cgroup_v1 = g_file_get_contents("/proc/self/cgroup", &own, NULL, NULL) &&
                                       !g_str_has_prefix(own, "0::") && !strstr(own, "\n0::");
}

static GHashTable *generation_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static void remember(struct cgroup_paths *paths, uint64_t id, char *path)
{
    if (g_hash_table_size(paths->recent) >= GENERATION_PATHS) {
        g_hash_table_unref(paths->older);
        paths->older = paths->recent;
        paths->recent = generation_new();
        struct sampler_bpf__bss *globals = paths->skeleton->bss;
        memset(globals->reported_cgroups, 0, sizeof(globals->reported_cgroups));
    }
    g_hash_table_insert(paths->recent, GSIZE_TO_POINTER(id), path);
}

static int on_report(void *paths, void *record, size_t size)
{
    const struct cgroup_report *report = record;
    const char *end = (const char *)record + size;
    GString *path = g_string_new(NULL);
    for (const char *name = report->names; report->whole && name < end; name += strlen(name) + 1)
        g_string_prepend_c(g_string_prepend(path, name), '/');
    if (report->whole && !path->len)
        g_string_append_c(path, '/');
    remember(paths, report->id, g_string_free(path, false));
    return 0;
}

struct cgroup_paths *cgroup_paths_open(struct sampler_bpf *skeleton, GError **error)
{
    struct cgroup_paths *paths = g_new(struct cgroup_paths, 1);
    *paths = (struct cgroup_paths){skeleton, NULL, generation_new(), generation_new()};
    paths->reports =
        ring_buffer__new(bpf_map__fd(skeleton->maps.cgroup_reports), on_report, paths, NULL);
    if (paths->reports)
        return paths;
    error_set_errno(error, "cannot map the ring buffers");
    cgroup_paths_close(paths);
    return NULL;
}

void cgroup_paths_close(struct cgroup_paths *paths)
{
    ring_buffer__free(paths->reports);
    g_hash_table_unref(paths->recent);
    g_hash_table_unref(paths->older);
    g_free(paths);
}

static const char *look_up(struct cgroup_paths *paths, uint64_t id)
{
    ring_buffer__consume(paths->reports);
    void *key = GSIZE_TO_POINTER(id);
    void *path = g_hash_table_lookup(paths->recent, key);
    if (!path && g_hash_table_steal_extended(paths->older, key, NULL, &path))
        remember(paths, id, path);
    return path;
}

static bool has_unread_reports(const struct cgroup_paths *paths)
{
    struct pollfd ring = {bpf_map__fd(paths->skeleton->maps.cgroup_reports), POLLIN, 0};
    return poll(&ring, 1, 0) > 0;
}

const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id)
{
    /* A report is sent before its sample, but can be behind one that another CPU is writing. */
    const char *path = look_up(paths, id);
    for (int waits = 0; !path && waits < MAX_WAITS_FOR_REPORT; waits++) {
        bool more = has_unread_reports(paths);
        path = look_up(paths, id);
        if (!more)
            break;
        if (!path)
            g_usleep(100);
    }
    return path && *path ? path : NULL;
}
