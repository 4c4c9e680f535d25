#include "sampler/cgroups.h"

#include "base/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

struct cgroups {
    char *mount_point; /* or NULL */
};

/* A cgroup's file handle is its ID. */
union cgroup_handle {
    struct file_handle handle;
    uint8_t bytes[sizeof(struct file_handle) + sizeof(uint64_t)];
};

struct cgroups *cgroups_new(void)
{
    struct cgroups *cgroups = g_new0(struct cgroups, 1);
    g_autoptr(FILE) mounts = fopen("/proc/self/mounts", "re");
    struct mntent mount;
    char line[8192];
    while (mounts && !cgroups->mount_point && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (g_str_equal(mount.mnt_type, "cgroup2"))
            cgroups->mount_point = g_strdup(mount.mnt_dir);
    return cgroups;
}

void cgroups_free(struct cgroups *cgroups)
{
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
