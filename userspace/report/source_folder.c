#include "report/source_folder.h"

#include "report/display_names.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define TAB_COLUMNS 8
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source_folder {
    int fd;
    GHashTable *files; /* a capture's path to its struct source_file, or to NULL */
};

static void file_free(void *data)
{
    struct source_file *file = data;
    if (!file)
        return;
    g_free(file->path);
    g_ptr_array_unref(file->lines);
    g_free(file);
}

struct source_folder *source_folder_open(const char *path, GError **error)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(error, "cannot open the source folder %s", path);
        return NULL;
    }
    struct source_folder *folder = g_new(struct source_folder, 1);
    *folder = (struct source_folder){
        fd, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, file_free)};
    return folder;
}

void source_folder_close(struct source_folder *folder)
{
    close(folder->fd);
    g_hash_table_unref(folder->files);
    g_free(folder);
}

static char *printable_line(const char *text, size_t length)
{
    g_autoptr(GString) line = g_string_sized_new(length);
    size_t column = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '\t') {
            g_string_append_c(line, text[i] ?: '?');
            column += (text[i] & 0xc0) != 0x80;
            continue;
        }
        do
            g_string_append_c(line, ' ');
        while (++column % TAB_COLUMNS);
    }
    return name_printable(g_strchomp(line->str));
}

static GPtrArray *read_lines(FILE *stream)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&text, &room, stream)) >= 0;) {
        size_t mark =
            !lines->len && g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
        g_ptr_array_add(lines, printable_line(text + mark, (size_t)length - mark));
    }
    return lines;
}

static struct source_file *read_beneath(int folder, const char *path)
{
    /* O_PATH first, because merely opening a FIFO or a device can block, or have effects. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    autofd int handle = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0 || status.st_size > MAX_SOURCE_BYTES)
        return NULL;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    g_autoptr(FILE) stream = fopen(link, "re");
    if (!stream)
        return NULL;
    struct source_file *file = g_new(struct source_file, 1);
    *file = (struct source_file){name_printable(path), read_lines(stream),
                                 status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
    return file;
}

const struct source_file *source_folder_find(struct source_folder *folder, const char *path)
{
    struct source_file *file = NULL;
    if (g_hash_table_lookup_extended(folder->files, path, NULL, (void **)&file))
        return file;
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    for (const char *slash = strlen(plain) < PATH_MAX ? plain : NULL; slash && !file;
         slash = strchr(slash + 1, '/'))
        file = read_beneath(folder->fd, slash + 1);
    g_hash_table_insert(folder->files, g_strdup(path), file);
    return file;
}
