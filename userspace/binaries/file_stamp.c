#include "binaries/file_stamp.h"

#include <fcntl.h>
#include <sys/stat.h>

static int64_t nanoseconds(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

struct file_stamp file_stamp(int fd)
{
    struct statx status = {.stx_uid = (uid_t)-1};
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status);
    return (struct file_stamp){status.stx_uid, status.stx_ino, status.stx_size,
                               nanoseconds(status.stx_mtime),
                               status.stx_nlink ? nanoseconds(status.stx_ctime) : 0};
}
