/*
 * A binary's trail: the first place where its file was seen, and the latest few.
 *
 * It holds only numbers and paths, so it keeps no container alive and blocks no unmount. It is
 * thread-safe. Its opens may block, for a few seconds at most.
 */
#pragma once

#include "binaries/locate.h"

struct trail;

struct trail *trail_new(void);
void trail_free(struct trail *trail);

/* What tells a file from its replacement, and from itself rewritten. */
struct file_stamp {
    uint64_t owner;
    uint64_t inode_number;
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns; /* 0 once it is unlinked, which changes that time */
};
/* Does not wait for a remote file system. */
struct file_stamp file_stamp(int fd);

void trail_add(struct trail *trail, const struct sighting *seen, const struct file_stamp *stamp);
int trail_open_file(struct trail *trail);
int trail_open_beside(struct trail *trail, const char *path);
