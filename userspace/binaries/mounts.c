#include "binaries/mounts.h"

#include "base/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define PROC_PATH_BYTES 64

/* All zero if it cannot be examined. */
static struct statx examine(int folder, const char *path)
{
    struct statx status = {0};
    statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status);
    return status;
}

static bool same_device(struct statx a, struct statx b)
{
    return a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor;
}

bool mount_is_system_disk(int fd)
{
    struct statx file = examine(fd, "");
    return same_device(file, examine(AT_FDCWD, "/")) ||
           same_device(file, examine(AT_FDCWD, "/proc/1/root"));
}

bool mount_is_data_disk(int fd)
{
    struct statfs system;
    if (mount_is_system_disk(fd) || fstatfs(fd, &system) != 0)
        return false;
    switch ((uint32_t)system.f_type) {
    /* In memory, or read-only. */
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case HUGETLBFS_MAGIC:
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
    case ISOFS_SUPER_MAGIC:
    /* The data is a server's, which has it once a file is closed. An overlay would keep its disks.
     */
    case NFS_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case V9FS_MAGIC:
        return false;
    case FUSE_SUPER_MAGIC:
        return examine(fd, "").stx_dev_major != 0;
    default:
        return true;
    }
}

/* Nobody can unmount a namespace's root. Most binaries are there, and a clone costs an RCU wait. */
static bool is_on_root_mount(int place, const char *process)
{
    char root[PROC_PATH_BYTES], target[2];
    snprintf(root, sizeof(root), "%s/root", process);
    /* The link's text is longer than "/" in a chroot. */
    return examine(place, "").stx_mnt_id == examine(AT_FDCWD, root).stx_mnt_id &&
           readlink(root, target, sizeof(target)) == 1;
}

bool mount_is_our_root_disk(int fd)
{
    struct statx file = examine(fd, "");
    return file.stx_dev_major != 0 && file.stx_mnt_id == examine(AT_FDCWD, "/").stx_mnt_id;
}

bool mount_is_root_of(int fd, uint32_t pid)
{
    char process[PROC_PATH_BYTES / 2];
    snprintf(process, sizeof(process), "/proc/%u", pid);
    return is_on_root_mount(fd, process);
}

static int clone_mount(int place)
{
    return (int)syscall(SYS_open_tree, place, "",
                        AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

static int open_namespace(const char *process)
{
    char path[PROC_PATH_BYTES];
    snprintf(path, sizeof(path), "%s/ns/mnt", process);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void swap(int *place, int tree)
{
    if (tree >= 0) {
        fd_clear(place);
        *place = tree;
    }
}

/* The kernel clones only a mount of the caller's own namespace. */
static bool swap_in_namespace_of(int *place, const char *process)
{
    autofd int ours = open_namespace("/proc/thread-self");
    autofd int theirs = open_namespace(process);
    if (ours < 0 || theirs < 0 || unshare(CLONE_FS) != 0 || setns(theirs, CLONE_NEWNS) != 0)
        return false;
    int tree = clone_mount(*place);
    swap(place, tree);
    /* Whoever owns that namespace decides what its /proc is, so nothing may be opened there. */
    if (setns(ours, CLONE_NEWNS) != 0)
        fd_clear(place);
    return tree >= 0 && *place >= 0;
}

/* While the descriptor from open_tree() is open, the clone takes part in mount propagation. */
static void detach(int *tree)
{
    char link[PROC_PATH_BYTES];
    snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", *tree);
    swap(tree, open(link, O_PATH | O_CLOEXEC));
}

void mount_swap_for_clone(int *place, const char *process)
{
    if (*place < 0 || is_on_root_mount(*place, process) || mount_is_data_disk(*place))
        return;
    int tree = clone_mount(*place);
    swap(place, tree);
    if (tree >= 0 || (errno == EINVAL && swap_in_namespace_of(place, process)))
        detach(place);
}
