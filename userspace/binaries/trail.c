#include "binaries/trail.h"

#include "base/scope.h"

#include <fcntl.h>
#include <sys/stat.h>

#define MAX_MARKS 4

/* Reference-counted, so that a search can use it without the lock. */
struct mark {
    struct sighting seen;
    struct file_stamp stamp;
    char strings[];
};

struct trail {
    GMutex lock;
    GPtrArray *marks; /* oldest first */
};

struct trail *trail_new(void)
{
    struct trail *trail = g_new0(struct trail, 1);
    trail->marks = g_ptr_array_new_with_free_func(g_atomic_rc_box_release);
    return trail;
}

void trail_free(struct trail *trail)
{
    g_ptr_array_unref(trail->marks);
    g_free(trail);
}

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

void trail_add(struct trail *trail, const struct sighting *seen, const struct file_stamp *stamp)
{
    struct mark *mark =
        g_atomic_rc_box_alloc(sizeof(*mark) + strlen(seen->path) + strlen(seen->device_path) + 2);
    mark->stamp = *stamp;
    mark->seen = *seen;
    char *second = g_stpcpy(mark->strings, seen->path) + 1;
    g_stpcpy(second, seen->device_path);
    mark->seen.path = mark->strings;
    mark->seen.device_path = second;

    LOCK_SCOPE(&trail->lock);
    if (trail->marks->len == MAX_MARKS)
        g_ptr_array_remove_index(trail->marks, 1);
    g_ptr_array_add(trail->marks, mark);
}

static void *share_mark(const void *mark, G_GNUC_UNUSED void *context)
{
    return g_atomic_rc_box_acquire((void *)mark);
}

static GPtrArray *copy_marks(struct trail *trail)
{
    LOCK_SCOPE(&trail->lock);
    return g_ptr_array_copy(trail->marks, share_mark, NULL);
}

static bool has_stamp(int fd, void *expected)
{
    const struct file_stamp *then = expected;
    struct file_stamp now = file_stamp(fd);
    return now.inode_number == then->inode_number && now.size == then->size &&
           now.mtime_ns == then->mtime_ns && (now.ctime_ns == then->ctime_ns || now.ctime_ns == 0);
}

int trail_open_file(struct trail *trail)
{
    g_autoptr(GPtrArray) marks = copy_marks(trail);
    int fd = -1;
    for (unsigned i = 0; i < marks->len && fd < 0; i++) {
        struct mark *mark = marks->pdata[i];
        fd = locate_file(&mark->seen, has_stamp, &mark->stamp);
    }
    return fd;
}

int trail_open_beside(struct trail *trail, const char *path)
{
    g_autoptr(GPtrArray) marks = copy_marks(trail);
    int fd = -1;
    for (unsigned i = 0; i < marks->len && fd < 0; i++)
        fd = locate_beside(&((const struct mark *)marks->pdata[i])->seen, path);
    return fd;
}
