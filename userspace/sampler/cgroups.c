#include "sampler/cgroups.h"

#include "base/host.h"
#include "base/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#define HOST_ROOT "/proc/1/root"

struct cgroups {
    char *mount_point;      /* or NULL */
    char *host_mount_point; /* in HOST_ROOT; NULL unless our own shows only a part of the tree */
};

/* A cgroup's file handle is its ID. */
union cgroup_handle {
    struct file_handle handle;
    uint8_t bytes[sizeof(struct file_handle) + sizeof(uint64_t)];
};

static char *find_mount_point(const char *listing)
{
    g_autoptr(FILE) mounts = fopen(listing, "re");
    struct mntent mount;
    char line[8192];
    while (mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (g_str_equal(mount.mnt_type, "cgroup2"))
            return g_strdup(mount.mnt_dir);
    return NULL;
}

struct cgroups *cgroups_new(void)
{
    struct cgroups *cgroups = g_new0(struct cgroups, 1);
    cgroups->mount_point = find_mount_point("/proc/self/mounts");
    if (host_has_other_namespace("cgroup"))
        cgroups->host_mount_point = find_mount_point("/proc/1/mounts");
    return cgroups;
}

void cgroups_free(struct cgroups *cgroups)
{
    g_free(cgroups->mount_point);
    g_free(cgroups->host_mount_point);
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

/* @path is a folder in @root, or is below the mount there. */
static int open_in(const char *root, const char *mount_point, const char *path)
{
    g_autofree char *folder = g_build_filename(root, path, NULL);
    g_autofree char *below_mount = g_build_filename(root, mount_point, path, NULL);
    int fd = open_folder(folder);
    return fd < 0 && *path ? open_folder(below_mount) : fd;
}

int cgroups_open(struct cgroups *cgroups, const char *path, GError **error)
{
    int fd = cgroups->host_mount_point ? open_in(HOST_ROOT, cgroups->host_mount_point, path) : -1;
    if (fd >= 0)
        return fd;
    if (!cgroups->mount_point) {
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "cgroup version 2 is not mounted, so --cgroup cannot be used");
        return -1;
    }
    fd = open_in("", cgroups->mount_point, path);
    if (fd < 0)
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
