/*
 * Opening paths that another user controls.
 *
 * Such a path can lead to a FIFO, to a device that acts when opened, out of a container, or into a
 * FUSE or NFS mount that never answers. These calls open only regular files, and return within a
 * few seconds whatever the file system does. Leave the reading to a worker, which can be killed.
 * Only a file that is already known to be on our own root disk is opened and closed directly.
 */
#pragma once

#include <stdint.h>

/*
 * Read-only, or -1 with errno set: EINVAL if it is no regular file, ETIMEDOUT if it hung. Unless
 * @root is NULL, @path and its symbolic links are resolved as if that folder were "/".
 *
 * @device names the file system that may hang, or is 0 if that is unknown. While several calls for
 * one are stuck, further ones fail at once.
 */
int guarded_open(const char *root, const char *path, uint32_t device);
/*
 * The same, but the descriptor stands aside when its mount is unmounted, if mounts.h can arrange
 * that. It may then have no path. @process is the folder in /proc whose namespace has the mount.
 */
int guarded_open_aside(const char *process, const char *root, const char *path, uint32_t device);
/* Likewise, an O_PATH descriptor of whatever @process sees at @path. */
int guarded_find_aside(const char *process, const char *path);

#define GUARDED_COPY_MEMORY_BYTES (16 << 20)
/*
 * A copy of a file that holds a disk's mount, since copying is much quicker than parsing; else -1.
 * Takes @empty_fd and fills it. If that is -1, only a small file is copied, into memory.
 */
int guarded_copy_off_disk(int fd, int empty_fd);

/*
 * An O_PATH descriptor, if the kernel's caches alone lead to @path: nothing is waited for, and
 * nothing is mounted. They do for any file that is mapped under that path.
 */
int guarded_glance(const char *path);

/* On FUSE, closing waits for the server too. */
void guarded_close(int *fd);
#define guardedfd __attribute__((cleanup(guarded_close)))
