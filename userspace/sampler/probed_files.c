#include "sampler/probed_files.h"

#include "binaries/guarded.h"
#include "probes/placer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

/* A program that is rebuilt can get its old path and inode number again. */
#define TRUSTED_US (5 * G_TIME_SPAN_SECOND)

void probed_file_release(struct probed_file *file)
{
    g_clear_pointer(&file->named, named_uprobes_delete);
    guarded_close(&file->fd);
    file->unused_since_us = 0;
}

static void free_file(void *data)
{
    struct probed_file *file = data;
    probed_file_release(file);
    g_ptr_array_unref(file->functions);
    g_bytes_unref(file->sites);
    g_clear_error(&file->refusal);
    g_free(file->path);
    g_free(file);
}

/* A bare name is a file here, or else a library or program in the system's folders. */
static char *find_file(const char *name)
{
    if (strchr(name, '/') || g_file_test(name, G_FILE_TEST_EXISTS))
        return g_strdup(name);
    struct utsname system;
    uname(&system);
    g_autofree char *list = g_str_has_suffix(name, ".so") || strstr(name, ".so.")
                                ? g_strdup_printf("%s:/usr/lib64:/usr/lib:/lib/%s-linux-gnu",
                                                  g_getenv("LD_LIBRARY_PATH") ?: "", system.machine)
                                : g_strdup_printf("%s:/usr/bin:/usr/sbin", g_getenv("PATH") ?: "");
    g_auto(GStrv) folders = g_strsplit(list, ":", 0);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return g_strdup(name);
}

/* Sets errno. */
static struct probed_file *open_file(GPtrArray *files, const char *path)
{
    guardedfd int fd = guarded_open(NULL, path, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    for (guint i = 0; i < files->len; i++) {
        struct probed_file *known = files->pdata[i];
        /* While we hold a file, its number cannot go to another. */
        if (known->status.st_dev == status.st_dev && known->status.st_ino == status.st_ino &&
            (known->fd >= 0 || (known->status.st_ctim.tv_sec == status.st_ctim.tv_sec &&
                                known->status.st_ctim.tv_nsec == status.st_ctim.tv_nsec))) {
            if (is_released(known))
                known->fd = g_steal_fd(&fd);
            return known;
        }
    }
    struct probed_file *file = g_new(struct probed_file, 1);
    *file = (struct probed_file){.path = g_strdup(path),
                                 .status = status,
                                 .fd = g_steal_fd(&fd),
                                 .functions = g_ptr_array_new_null_terminated(1, g_free, true)};
    g_ptr_array_add(files, file);
    return file;
}

static bool add_probe(GPtrArray *files, const char *spec, GError **error)
{
    /* A file may be called usdt, and a demangled name has its colons in pairs. */
    bool is_usdt = g_str_has_prefix(spec, "usdt:") && !strstr(spec, "::") &&
                   (strchr(spec + strlen("usdt:"), ':') || access("usdt", F_OK) != 0);
    g_auto(GStrv) words = g_strsplit(spec, ":", is_usdt ? 5 : 2);
    if (g_strv_length(words) != (is_usdt ? 4 : 2) || g_strv_contains((const char **)words, ""))
        return fail_usage(error, "the probe '%s' is not of the form %s", spec,
                          is_usdt ? "usdt:FILE:PROVIDER:NAME" : "FILE:FUNCTION");
    g_autofree char *path = find_file(words[is_usdt]);
    struct probed_file *file = open_file(files, path);
    if (!file)
        return fail(error, "cannot probe %s: %s", words[is_usdt],
                    errno == ENOENT || errno == EINVAL ? "there is no such regular file"
                                                       : g_strerror(errno));
    g_ptr_array_add(file->functions, is_usdt ? g_strconcat(USDT_MARK, words[2], ":", words[3], NULL)
                                             : g_strdup(words[1]));
    return true;
}

GPtrArray *probed_files_new(void)
{
    return g_ptr_array_new_with_free_func(free_file);
}

GPtrArray *probed_files_named(char **specs, GError **error)
{
    g_autoptr(GPtrArray) files = probed_files_new();
    for (; *specs; specs++)
        if (!add_probe(files, *specs, error))
            return NULL;
    for (guint i = 0; i < files->len; i++) {
        struct probed_file *file = files->pdata[i];
        if (!(file->sites = placer_ask(file->fd, (char **)file->functions->pdata, error))) {
            g_prefix_error(error, "cannot probe %s: ", file->path);
            return NULL;
        }
    }
    return g_steal_pointer(&files);
}

struct probed_file *probed_files_allocator(GPtrArray *files, const char *path)
{
    struct probed_file *file = open_file(files, path);
    if (!file || file->sites || file->refusal)
        return file;
    file->sites = placer_ask(file->fd, (char *[]){NULL}, &file->refusal);
    if (!has_sites(file))
        guarded_close(&file->fd);
    return file;
}

struct probed_file *probed_files_mapped(GPtrArray *files, const struct code_mapping *mapping)
{
    int64_t now_us = g_get_monotonic_time();
    for (guint i = 0; i < files->len; i++) {
        struct probed_file *known = files->pdata[i];
        if (known->identity == mapping->identity && now_us - known->opened_at_us < TRUSTED_US &&
            !is_released(known))
            return known;
    }
    struct probed_file *file = probed_files_allocator(files, mapping->link);
    if (file) {
        file->identity = mapping->identity;
        file->opened_at_us = g_get_monotonic_time();
    }
    return file;
}

bool probed_file_is_intact(const struct probed_file *file)
{
    struct stat now;
    return fstat(file->fd, &now) == 0 && now.st_size == file->status.st_size &&
           now.st_mtim.tv_sec == file->status.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec;
}

struct uprobe_request probed_file_request(const struct probed_file *file,
                                          struct uprobe_program program)
{
    gsize size;
    const struct probe_site *sites = g_bytes_get_data(file->sites, &size);
    return (struct uprobe_request){.program = program,
                                   .file_fd = file->fd,
                                   .sites = sites,
                                   .site_count = size / sizeof(*sites)};
}

GArray *code_mappings_of(pid_t pid)
{
    GArray *mappings = g_array_new(false, false, sizeof(struct code_mapping));
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid), *line = NULL;
    g_autoptr(FILE) maps = fopen(path, "re");
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        /* START-END MODES OFFSET DEVICE INODE PATH */
        struct code_mapping mapping = {0};
        char *at = line;
        mapping.runtime_start = strtoull(at, &at, 16);
        mapping.runtime_end = strtoull(at + 1, &at, 16);
        if (strlen(at) < strlen(" r-xp ") || at[3] != 'x' || at[4] != 'p')
            continue;
        mapping.file_offset = strtoull(at + strlen(" r-xp"), &at, 16);
        guint names = g_str_hash(at);
        uint64_t inode = strtoull(at + 1 + strcspn(at + 1, " "), &at, 10);
        mapping.identity = inode ^ (uint64_t)names << 32;
        mapping.is_loader = strstr(at, "/ld-");
        g_snprintf(mapping.link, sizeof(mapping.link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                   pid, mapping.runtime_start, mapping.runtime_end);
        if (inode)
            g_array_append_val(mappings, mapping);
    }
    return mappings;
}
