#include "binaries/cache_trim.h"

#include <dirent.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KEY_DIGITS 32
#define MAX_ENTRIES 50000
/* Removing a draft that is still being written costs its writer only time. */
#define DRAFT_LIFE_SECONDS 600

struct entry {
    char name[CACHE_NAME_BYTES];
    int64_t used_ns;
    uint64_t bytes;
};

/* --cache-dir may name a folder that has other files, also ones named for a digest. */
static bool is_ours(const char *name)
{
    static const char *const kinds[] = {"table",    "names",          "identity",
                                        "unpacked", CACHE_DRAFT_KIND, NULL};
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && name[KEY_DIGITS] == '.' &&
           g_strv_contains(kinds, name + KEY_DIGITS + 1);
}

static GArray *list_entries(int folder)
{
    GArray *entries = g_array_new(false, false, sizeof(struct entry));
    DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return entries;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (!is_ours(file->d_name) || fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        struct entry entry = {
            .used_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec,
            .bytes = (uint64_t)status.st_blocks * 512,
        };
        g_strlcpy(entry.name, file->d_name, sizeof(entry.name));
        if (!g_str_has_suffix(entry.name, CACHE_DRAFT_KIND))
            g_array_append_val(entries, entry);
        else if (status.st_mtime < time(NULL) - DRAFT_LIFE_SECONDS)
            unlinkat(folder, entry.name, 0);
    }
    closedir(listing);
    return entries;
}

static int oldest_first(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

void cache_trim(int folder, uint64_t limit_bytes)
{
    g_autoptr(GArray) entries = list_entries(folder);
    uint64_t total_bytes = 0;
    for (unsigned i = 0; i < entries->len; i++)
        total_bytes += g_array_index(entries, struct entry, i).bytes;

    struct statvfs disk;
    if (fstatvfs(folder, &disk) == 0 && disk.f_blocks > 0)
        limit_bytes = MIN(limit_bytes, (disk.f_bavail * disk.f_frsize + total_bytes) / 4);

    g_array_sort(entries, oldest_first);
    for (unsigned i = 0; total_bytes > limit_bytes || entries->len - i > MAX_ENTRIES; i++) {
        const struct entry *entry = &g_array_index(entries, struct entry, i);
        unlinkat(folder, entry->name, 0);
        total_bytes -= entry->bytes;
    }
}
