#include "sampler/cgroups.h"

#include "base/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#define MAX_CACHED_PATHS 8192
#define FILEID_KERNFS 0xfe

struct cgroups {
    char *mount_point; /* or NULL */
    int mount_fd;
    GHashTable *paths; /* by ID; "" where there is none */
};

/* A cgroup's file handle is its ID. */
union cgroup_handle {
    struct file_handle handle;
    uint8_t bytes[sizeof(struct file_handle) + sizeof(uint64_t)];
};

struct cgroups *cgroups_new(void)
{
    struct cgroups *cgroups = g_new0(struct cgroups, 1);
    cgroups->paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(FILE) mounts = fopen("/proc/self/mounts", "re");
    struct mntent mount;
    char line[8192];
    while (mounts && !cgroups->mount_point && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (g_str_equal(mount.mnt_type, "cgroup2"))
            cgroups->mount_point = g_strdup(mount.mnt_dir);
    cgroups->mount_fd = open(cgroups->mount_point ?: "", O_DIRECTORY | O_CLOEXEC);
    return cgroups;
}

void cgroups_free(struct cgroups *cgroups)
{
    fd_clear(&cgroups->mount_fd);
    g_hash_table_unref(cgroups->paths);
    g_free(cgroups->mount_point);
    g_free(cgroups);
}

static int open_folder(const char *path)
{
    autofd int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    struct statfs file_system;
    if (fd < 0 || fstatfs(fd, &file_system) < 0 || file_system.f_type != CGROUP2_SUPER_MAGIC)
        return -1;
    return g_steal_fd(&fd);
}

int cgroups_open(struct cgroups *cgroups, const char *path, GError **error)
{
    if (!cgroups->mount_point) {
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "cgroup version 2 is not mounted, so --cgroup cannot be used");
        return -1;
    }
    g_autofree char *below_root = g_build_filename(cgroups->mount_point, path, NULL);
    int fd = open_folder(path);
    if (fd < 0 && (!*path || (fd = open_folder(below_root)) < 0))
        error_set(error, UNSPOOL_ERROR_FAILED, "'%s' is no cgroup: it is not a folder in %s", path,
                  cgroups->mount_point);
    return fd;
}

bool cgroups_find_id(struct cgroups *cgroups, const char *path, uint64_t *id, GError **error)
{
    autofd int fd = cgroups_open(cgroups, path, error);
    union cgroup_handle name = {.handle.handle_bytes = sizeof(*id)};
    int mount_id;
    if (fd < 0)
        return false;
    if (name_to_handle_at(fd, "", &name.handle, &mount_id, AT_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot identify the cgroup '%s'", path);
    memcpy(id, name.handle.f_handle, sizeof(*id));
    return true;
}

static char *read_path(const struct cgroups *cgroups, uint64_t id)
{
    union cgroup_handle name = {
        .handle = {.handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS}};
    memcpy(name.handle.f_handle, &id, sizeof(id));
    autofd int fd = open_by_handle_at(cgroups->mount_fd, &name.handle, O_PATH | O_CLOEXEC);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    if (!path || !g_str_has_prefix(path, cgroups->mount_point))
        return g_strdup("");
    const char *below_root = path + strlen(cgroups->mount_point);
    return g_strdup(*below_root ? below_root : "/");
}

static void remember(struct cgroups *cgroups, uint64_t id, char *path)
{
    if (g_hash_table_size(cgroups->paths) >= MAX_CACHED_PATHS)
        g_hash_table_remove_all(cgroups->paths);
    g_hash_table_insert(cgroups->paths, GSIZE_TO_POINTER(id), path);
}

const char *cgroups_path(struct cgroups *cgroups, uint64_t id)
{
    char *path = g_hash_table_lookup(cgroups->paths, GSIZE_TO_POINTER(id));
    if (!path)
        remember(cgroups, id, path = read_path(cgroups, id));
    return *path ? path : NULL;
}

void cgroups_note(struct cgroups *cgroups, uint64_t id, const char *path)
{
    remember(cgroups, id, g_strdup(path));
}
