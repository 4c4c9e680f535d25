/*
 * Finding a file that a process mapped, even after the process or its container has gone.
 *
 * Every route is a guess, so the caller checks each file that one leads to.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What was known of a file when it was seen; bpf/file_report.h has the fields. 0 is unknown. */
struct sighting {
    uint64_t runtime_start;
    uint64_t runtime_end;
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t mount_namespace;
    uint32_t device;
    const char *path;
    const char *device_path;
};

/* Was it in our own mount namespace? */
bool sighting_is_ours(const struct sighting *seen);

typedef bool (*file_accept)(int fd, void *context);

/*
 * The first file that @accept takes, or -1 with errno set: ETIMEDOUT if its file system hung,
 * EACCES if a route was closed to us, else ENOENT. Close it with guarded_close().
 */
int locate_file(const struct sighting *seen, file_accept accept, void *context);
/* The file at @path as the same process would have seen it, or -1. */
int locate_beside(const struct sighting *seen, const char *path);
