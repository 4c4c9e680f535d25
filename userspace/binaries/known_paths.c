#include "binaries/known_paths.h"

#include "base/scope.h"

#define MAX_PLACES 4

/* Reference-counted, so that a search can use it without the lock. */
struct place {
    struct sighting seen;
    struct file_stamp stamp;
    char strings[];
};

struct known_paths {
    GMutex lock;
    GPtrArray *places; /* oldest first */
};

struct known_paths *known_paths_new(void)
{
    struct known_paths *paths = g_new0(struct known_paths, 1);
    paths->places = g_ptr_array_new_with_free_func(g_atomic_rc_box_release);
    return paths;
}

void known_paths_free(struct known_paths *paths)
{
    g_ptr_array_unref(paths->places);
    g_free(paths);
}

void known_paths_add(struct known_paths *paths, const struct sighting *seen,
                     const struct file_stamp *stamp)
{
    struct place *place =
        g_atomic_rc_box_alloc(sizeof(*place) + strlen(seen->path) + strlen(seen->device_path) + 2);
    place->stamp = *stamp;
    place->seen = *seen;
    char *second = g_stpcpy(place->strings, seen->path) + 1;
    g_stpcpy(second, seen->device_path);
    place->seen.path = place->strings;
    place->seen.device_path = second;

    LOCK_SCOPE(&paths->lock);
    if (paths->places->len == MAX_PLACES)
        g_ptr_array_remove_index(paths->places, 1);
    g_ptr_array_add(paths->places, place);
}

static void *share_place(const void *place, G_GNUC_UNUSED void *context)
{
    return g_atomic_rc_box_acquire((void *)place);
}

static GPtrArray *copy_places(struct known_paths *paths)
{
    LOCK_SCOPE(&paths->lock);
    return g_ptr_array_copy(paths->places, share_place, NULL);
}

static bool has_stamp(int fd, void *expected)
{
    const struct file_stamp *then = expected;
    struct file_stamp now = file_stamp(fd);
    return now.inode_number == then->inode_number && now.size == then->size &&
           now.mtime_ns == then->mtime_ns && (now.ctime_ns == then->ctime_ns || now.ctime_ns == 0);
}

int known_paths_open_file(struct known_paths *paths)
{
    g_autoptr(GPtrArray) places = copy_places(paths);
    int fd = -1;
    for (unsigned i = 0; i < places->len && fd < 0; i++) {
        struct place *place = places->pdata[i];
        fd = locate_file(&place->seen, has_stamp, &place->stamp);
    }
    return fd;
}

int known_paths_open_beside(struct known_paths *paths, const char *path)
{
    g_autoptr(GPtrArray) places = copy_places(paths);
    int fd = -1;
    for (unsigned i = 0; i < places->len && fd < 0; i++)
        fd = locate_beside(&((const struct place *)places->pdata[i])->seen, path);
    return fd;
}
