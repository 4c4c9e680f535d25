/*
 * Keeping a file open without making `umount` fail.
 *
 * A descriptor or a mapping holds the mount that it was opened through, so the file is opened
 * through a detached clone of that mount instead. The file system then outlives its unmount until
 * the file is closed. That would be unsafe for a disk: `umount` would return before its data was
 * written, and the user might then copy or detach it. So a disk's mounts are not cloned, unless it
 * is the system's own, and callers hold them as briefly as they can.
 *
 * These calls may wait for the file system, and neither allocate nor lock. See guarded.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Replaces the O_PATH descriptor *@place by one through a clone, where that is needed, safe and
 * permitted. @process is the folder in /proc of a process in the mount's namespace. The calling
 * thread loses its working folder, so it must be one that ends soon.
 */
void mount_swap_for_clone(int *place, const char *process);

/* Is @fd on the root file system, ours or the machine's? Does not wait. */
bool mount_is_system_disk(int fd);
/* Is it on our own root mount, and is that a disk's? If that hangs, so does all of unspool. */
bool mount_is_our_root_disk(int fd);
/* Is @fd on the root mount of that process's namespace, which nobody can unmount? Does not wait. */
bool mount_is_root_of(int fd, uint32_t pid);
/* Is @fd on another file system that may have data to write when it is unmounted? */
bool mount_is_data_disk(int fd);
