#include "binaries/locate.h"

#include "base/host.h"
#include "base/scope.h"
#include "binaries/guarded.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Processes in one namespace differ only if they changed their root, so a few are enough. */
#define MAX_NEIGHBOURS 4

struct search {
    const struct sighting *seen;
    const char *path;
    file_accept accept; /* NULL takes any */
    void *context;
    int fd;
    int cause;
};

/* Each try_ function is true once the search is over, for good or ill. */
static bool try_path_of(struct search *search, const char *process, const char *root,
                        const char *path)
{
    g_autofree char *folder = g_strconcat("/proc/", process, NULL);
    guardedfd int fd = guarded_open_aside(folder, root, path, search->seen->device);
    if (fd < 0 && (errno == ETIMEDOUT || errno == EACCES))
        search->cause = errno;
    if (fd >= 0 && (!search->accept || search->accept(fd, search->context)))
        search->fd = g_steal_fd(&fd);
    return search->fd >= 0 || search->cause == ETIMEDOUT;
}

static bool try_path(struct search *search, const char *root, const char *path)
{
    return try_path_of(search, "self", root, path);
}

static bool try_mapping(struct search *search)
{
    const struct sighting *seen = search->seen;
    g_autofree char *process = g_strdup_printf("%u", seen->pid);
    g_autofree char *folder = g_strconcat("/proc/", process, "/map_files", NULL);
    g_autofree char *link =
        g_strdup_printf("%s/%" PRIx64 "-%" PRIx64, folder, seen->runtime_start, seen->runtime_end);
    /* Most short processes have gone. Looking at the folder cannot hang; at the link, it can. */
    return lstat(folder, &(struct stat){0}) == 0 && try_path_of(search, process, NULL, link);
}

/* What follows @folder in @path, or NULL if @path is not below it. */
static const char *path_below(const char *path, const char *folder)
{
    size_t length = g_str_equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length : NULL;
}

static bool shares_namespace(const struct sighting *seen, const char *process)
{
    g_autofree char *link = g_strconcat("/proc/", process, "/ns/mnt", NULL);
    struct stat status;
    return stat(link, &status) == 0 && status.st_ino == seen->mount_namespace;
}

static bool try_root_of(struct search *search, const char *process)
{
    g_autofree char *root = g_strconcat("/proc/", process, "/root", NULL);
    /* The link's text is where in its namespace the process has its root: not "/" in a chroot. */
    g_autofree char *folder = g_file_read_link(root, NULL);
    return folder &&
           try_path_of(search, process, root, path_below(search->path, folder) ?: search->path);
}

static bool try_process(struct search *search, uint32_t pid)
{
    char process[16];
    snprintf(process, sizeof(process), "%u", pid);
    return shares_namespace(search->seen, process) && try_root_of(search, process);
}

static bool try_neighbours(struct search *search)
{
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    int tried = 0;
    for (const char *name; proc && tried < MAX_NEIGHBOURS && (name = g_dir_read_name(proc));) {
        if (!g_ascii_isdigit(*name) || !shares_namespace(search->seen, name))
            continue;
        if (try_root_of(search, name))
            return true;
        tried++;
    }
    return false;
}

/* Tries @path in @layer, a folder of the device's file system, wherever @process has it mounted. */
static bool try_mounts_of(struct search *search, const char *process, const char *layer,
                          const char *path)
{
    g_autofree char *listing = g_strconcat("/proc/", process, "/mountinfo", NULL);
    g_autofree char *whole = g_strconcat(layer, path, NULL);
    g_autofree char *device =
        g_strdup_printf("%u:%u", search->seen->device >> 20, search->seen->device & 0xfffff);
    g_autofree char *mounts = NULL;
    if (!g_file_get_contents(listing, &mounts, NULL, NULL))
        return false;

    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        /* ID, parent, device, the folder that is mounted, where it is mounted, the rest. */
        g_auto(GStrv) fields = g_strsplit(line, " ", 6);
        if (g_strv_length(fields) < 6 || !g_str_equal(fields[2], device))
            continue;
        g_autofree char *mounted = g_strcompress(fields[3]);
        g_autofree char *mount_point = g_strcompress(fields[4]);
        const char *below = path_below(whole, mounted);
        if (!below)
            continue;
        g_autofree char *root = g_strconcat("/proc/", process, "/root", mount_point, below, NULL);
        size_t inside = MIN(strlen(path), strlen(below));
        root[strlen(root) - inside] = '\0';
        if (try_path_of(search, process, root, whole + strlen(whole) - inside))
            return true;
    }
    return false;
}

/* If we are in a container, only the host has the layers of another that has gone. */
static bool try_device(struct search *search, const char *layer, const char *path)
{
    return try_mounts_of(search, "self", layer, path) ||
           (host_has_other_namespace("mnt") && try_mounts_of(search, "1", layer, path));
}

bool sighting_is_ours(const struct sighting *seen)
{
    return seen->mount_namespace == 0 || shares_namespace(seen, "self");
}

int locate_file(const struct sighting *seen, file_accept accept, void *context)
{
    struct search search = {seen, seen->path, accept, context, -1, ENOENT};
    bool named = seen->path[0] == '/';
    bool foreign = named && !sighting_is_ours(seen);
    /* The path comes before the mapping, which waits for a lock that a hung process may hold. */
    bool over = (foreign ? try_process(&search, seen->pid)
                         : named && try_path(&search, NULL, seen->path)) ||
                try_mapping(&search) ||
                (foreign &&
                 (try_process(&search, seen->parent_pid) || try_path(&search, NULL, seen->path))) ||
                (seen->device_path[0] == '/' && try_device(&search, "", seen->device_path));
    /* Last, because it takes time for every process on the machine. */
    if (!over && foreign)
        try_neighbours(&search);
    errno = search.cause;
    return search.fd;
}

/* The folder on the device that the process saw as its root: an image's layer. */
static bool try_layer(struct search *search)
{
    const struct sighting *seen = search->seen;
    if (seen->path[0] != '/' || !g_str_has_suffix(seen->device_path, seen->path))
        return false;
    g_autofree char *layer =
        g_strndup(seen->device_path, strlen(seen->device_path) - strlen(seen->path));
    return try_device(search, layer, search->path);
}

int locate_beside(const struct sighting *seen, const char *path)
{
    struct search search = {seen, path, .fd = -1};
    if (path[0] != '/' || try_process(&search, seen->pid))
        return search.fd;
    if (sighting_is_ours(seen))
        try_path(&search, NULL, path);
    else if (!try_neighbours(&search))
        try_layer(&search);
    return search.fd;
}
