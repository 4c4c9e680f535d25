#include "stacks/perf_map_file.h"

#include "base/scope.h"
#include "binaries/guarded.h"
#include "binaries/mounts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_SIZES 4096
#define EARLY_DESCRIPTORS 128
/* Some file systems keep whole seconds, and the clock may have been adjusted. */
#define MTIME_SLACK_SECONDS 2

/* The map had this size at every poll from one time to the other. */
struct size_span {
    int64_t from_us;
    int64_t until_us;
    uint64_t size;
};

struct perf_map_file {
    int process; /* /proc/PID, which never comes to mean another process */
    int tmp;
    int map;
    /* If it is not NULL, those two are open only during a call. */
    char *tmp_path;
    struct stat tmp_status;
    bool is_fleeting;
    struct stat written; /* another owner's file that the process was seen to have open */
    char name[32];
    uid_t owner;
    time_t started;
    GArray *sizes; /* struct size_span */
};

static bool read_text(int folder, const char *name, char *text, size_t size)
{
    autofd int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static bool read_age(int process, int64_t *age_us)
{
    enum {
        FIELDS_FROM_NAME_TO_START = 20
    };
    char text[1024];
    const char *field = read_text(process, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    *age_us = now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000 -
              strtoll(field, NULL, 10) * G_USEC_PER_SEC / sysconf(_SC_CLK_TCK);
    return true;
}

/* The last number on a line of /proc/PID/status. */
static bool last_number(const char *status, const char *key, unsigned *value)
{
    const char *line = strstr(status, key);
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    const char *tab = end ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    if (tab)
        *value = (unsigned)strtoul(tab, NULL, 10);
    return tab != NULL;
}

static bool is_same_file(int fd, const struct stat *expected)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_dev == expected->st_dev &&
           status.st_ino == expected->st_ino;
}

/* A disk's mount is not cloned, and must not be held unless it is a root. So we keep a path. */
static void prefer_path(struct perf_map_file *file, uint32_t pid)
{
    if (!mount_is_data_disk(file->tmp) || fstat(file->tmp, &file->tmp_status) != 0)
        return;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file->tmp);
    g_autofree char *path = g_file_read_link(link, NULL);
    autofd int ours = path ? guarded_glance(path) : -1;
    if (is_same_file(ours, &file->tmp_status)) {
        file->tmp_path = g_steal_pointer(&path);
    } else if (!mount_is_root_of(file->tmp, pid)) {
        file->tmp_path = g_strdup_printf("/proc/self/fd/%d/root/tmp", file->process);
        file->is_fleeting = true;
    }
}

static void let_go(struct perf_map_file *file)
{
    if (file->tmp_path) {
        fd_clear(&file->tmp);
        fd_clear(&file->map);
    }
}

static bool attach(struct perf_map_file *file, uint32_t pid, int64_t seen_us)
{
    g_autofree char *path = g_strdup_printf("/proc/%u", pid);
    file->process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int64_t age_us;
    if (!read_age(file->process, &age_us) || g_get_monotonic_time() - age_us > seen_us)
        return false;
    file->started = (g_get_real_time() - age_us) / G_USEC_PER_SEC;

    /* The last UID is the one that files get; the last PID is the one that the process sees. */
    char status[16384];
    if (!read_text(file->process, "status", status, sizeof(status)) ||
        !last_number(status, "\nUid:", &file->owner))
        return false;
    unsigned own_pid = pid;
    last_number(status, "\nNSpid:", &own_pid);
    g_snprintf(file->name, sizeof(file->name), "perf-%u.map", own_pid);

    g_autofree char *process = g_strdup_printf("/proc/self/fd/%d", file->process);
    if ((file->tmp = guarded_find_aside(process, "tmp")) < 0)
        return false;
    prefer_path(file, pid);
    let_go(file);
    return true;
}

static struct perf_map_file *file_new(void)
{
    struct perf_map_file *file = g_new(struct perf_map_file, 1);
    *file = (struct perf_map_file){.process = -1, .tmp = -1, .map = -1};
    file->sizes = g_array_new(false, false, sizeof(struct size_span));
    return file;
}

struct perf_map_file *perf_map_file_open_left(uint32_t pid)
{
    struct perf_map_file *file = file_new();
    g_snprintf(file->name, sizeof(file->name), "perf-%u.map", pid);
    file->tmp = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat map;
    if (fstatat(file->tmp, file->name, &map, AT_SYMLINK_NOFOLLOW) != 0 || map.st_uid != 0)
        file->owner = geteuid();
    return file;
}

struct perf_map_file *perf_map_file_open(uint32_t pid, int64_t seen_us)
{
    struct perf_map_file *file = file_new();
    if (!attach(file, pid, seen_us))
        g_clear_pointer(&file, perf_map_file_close);
    return file;
}

void perf_map_file_close(struct perf_map_file *file)
{
    fd_clear(&file->process);
    fd_clear(&file->tmp);
    fd_clear(&file->map);
    g_array_unref(file->sizes);
    g_free(file->tmp_path);
    g_free(file);
}

/* A daemon opens its map as root, and then becomes another user. It does so early. */
static bool process_writes(struct perf_map_file *file, const struct stat *map)
{
    if (file->written.st_ino == map->st_ino && file->written.st_dev == map->st_dev &&
        file->written.st_uid == map->st_uid)
        return true;
    for (int fd = 0; fd < EARLY_DESCRIPTORS; fd++) {
        char link[16], target[PATH_MAX] = "";
        struct stat status;
        g_snprintf(link, sizeof(link), "fd/%d", fd);
        /* The link's own mode says how the file was opened. */
        if (readlinkat(file->process, link, target, sizeof(target) - 1) > 0 &&
            g_str_has_suffix(target, file->name) &&
            fstatat(file->process, link, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (status.st_mode & S_IWUSR) && fstatat(file->process, link, &status, 0) == 0 &&
            status.st_ino == map->st_ino && status.st_dev == map->st_dev) {
            file->written = status;
            return true;
        }
    }
    return false;
}

static void find_map(struct perf_map_file *file)
{
    if (file->tmp_path) {
        file->tmp = open(file->tmp_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (!is_same_file(file->tmp, &file->tmp_status))
            return;
    }
    /* O_PATH, because merely opening a FIFO or a device can block, or have effects. */
    autofd int handle = openat(file->tmp, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat found;
    if (handle < 0 || fstat(handle, &found) != 0 || !S_ISREG(found.st_mode) ||
        found.st_mtime < file->started - MTIME_SLACK_SECONDS ||
        (found.st_uid != file->owner && !process_writes(file, &found)))
        return;
    if (is_same_file(file->map, &found))
        return;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    fd_clear(&file->map);
    file->map = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void note_size(GArray *sizes, uint64_t size)
{
    int64_t now_us = g_get_monotonic_time();
    struct size_span *spans = (void *)sizes->data;
    unsigned count = sizes->len;
    if (count && spans[count - 1].size == size) {
        spans[count - 1].until_us = now_us;
        return;
    }
    if (count && spans[count - 1].size > size) {
        g_array_set_size(sizes, 0); /* written anew */
    } else if (count == MAX_SIZES) {
        for (size_t i = 1; i < MAX_SIZES / 2; i++)
            spans[i] = spans[2 * i];
        g_array_set_size(sizes, MAX_SIZES / 2);
    }
    struct size_span span = {now_us, now_us, size};
    g_array_append_val(sizes, span);
}

bool perf_map_file_poll(struct perf_map_file *file)
{
    /* Asked first, so that a map written at exit is seen before the exit is reported. */
    bool alive = faccessat(file->process, "stat", F_OK, AT_EACCESS) == 0;
    find_map(file);
    struct stat map;
    note_size(file->sizes, fstat(file->map, &map) == 0 ? (uint64_t)map.st_size : 0);
    let_go(file);
    return alive;
}

bool perf_map_file_is_fleeting(const struct perf_map_file *file)
{
    return file->is_fleeting;
}

int perf_map_file_open_map(struct perf_map_file *file)
{
    find_map(file);
    int map = fcntl(file->map, F_DUPFD_CLOEXEC, 0);
    let_go(file);
    return map;
}

/* The first span that lasts until @time_us, or else the last. */
static const struct size_span *span_reaching(const GArray *sizes, int64_t time_us)
{
    const struct size_span *first = (void *)sizes->data, *last = first + sizes->len - 1;
    while (first < last) {
        const struct size_span *middle = first + (last - first) / 2;
        if (middle->until_us < time_us)
            first = middle + 1;
        else
            last = middle;
    }
    return first;
}

uint64_t perf_map_file_size_before(const struct perf_map_file *file, int64_t time_us)
{
    const struct size_span *span = span_reaching(file->sizes, time_us);
    return span[span->from_us > time_us && span != (void *)file->sizes->data ? -1 : 0].size;
}

uint64_t perf_map_file_size_after(const struct perf_map_file *file, int64_t time_us)
{
    return span_reaching(file->sizes, time_us)->size;
}
