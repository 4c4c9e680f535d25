/* What tells a file from its replacement, and from itself rewritten. */
#pragma once

#include <stdint.h>

/* Few binaries are so large, and what is built from one takes megabytes. */
#define LARGE_BINARY_BYTES (16 << 20)

struct file_stamp {
    uint64_t owner;
    uint64_t inode_number;
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns; /* 0 once it is unlinked, which changes that time */
};
/* Does not wait for a remote file system. */
struct file_stamp file_stamp(int fd);
