#include "base/output.h"

#include "base/user.h"

#include <fcntl.h>
#include <sys/stat.h>

struct output {
    char *path; /* as the user wrote it */
    mode_t mode;
    FILE *stream;
    int folder; /* -1 when the stream is written in place */
    char *name;
    char *draft_name; /* in folder, while a draft has a name */
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static char *descriptor_path(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

static char *new_draft_name(void)
{
    return g_strdup_printf(".unspool-%08x%08x.tmp", g_random_int(), g_random_int());
}

/* Creates the file that will replace @path. It has no name where the file system allows that. */
static int open_draft(struct output *output, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    output->name = g_path_get_basename(path);
    output->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (output->folder < 0)
        return -1;
    int fd = openat(output->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, output->mode);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    output->draft_name = new_draft_name();
    return openat(output->folder, output->draft_name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                  output->mode);
}

/* /dev/stdout and its like must keep their position, and may not be ours to reopen. */
static int standard_stream_of(const struct stat *file)
{
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && is_same_file(&stream, file) &&
            (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return fd;
    return -1;
}

static int open_existing(struct output *output, int handle)
{
    struct stat file;
    if (fstat(handle, &file) != 0)
        return -1;
    int standard = standard_stream_of(&file);
    if (standard >= 0)
        return fcntl(standard, F_DUPFD_CLOEXEC, 0);

    g_autofree char *link = descriptor_path(handle);
    if (!S_ISREG(file.st_mode))
        return open(link, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    g_autofree char *real_path = g_file_read_link(link, NULL);
    if (!real_path || faccessat(AT_FDCWD, link, W_OK, AT_EACCESS) != 0)
        return -1;
    return open_draft(output, real_path);
}

static bool open_stream(void *context, GError **error)
{
    struct output *output = context;
    const char *path = output->path;
    const struct user *user = user_invoking();
    autofd int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat link;
    if (handle >= 0 && fstat(handle, &link) == 0 && S_ISLNK(link.st_mode)) {
        if (link.st_uid != 0 && link.st_uid != geteuid())
            return fail(error, "cannot write %s: it is another user's symbolic link", path);
        fd_clear(&handle);
        handle = open(path, O_PATH | O_CLOEXEC);
    }

    autofd int fd = -1;
    if (handle >= 0)
        fd = open_existing(output, handle);
    else if (errno == ENOENT && *path && !g_str_has_suffix(path, "/"))
        fd = open_draft(output, path);
    if (fd < 0 && errno == EACCES && user && user->name)
        return fail_errno(error, "cannot write %s as %s, who ran sudo", path, user->name);
    if (fd < 0 || !(output->stream = fdopen(fd, "w")))
        return fail_errno(error, "cannot write %s", path);
    g_steal_fd(&fd);
    return true;
}

struct output *output_open(const char *path, mode_t mode, GError **error)
{
    bool is_stdout = g_str_equal(path, "-");
    autoptr(output) output = g_new(struct output, 1);
    *output = (struct output){
        .path = g_strdup(is_stdout ? "to standard output" : path),
        .mode = mode,
        .stream = is_stdout ? stdout : NULL,
        .folder = -1,
    };
    return is_stdout || user_act(open_stream, output, error) ? g_steal_pointer(&output) : NULL;
}

FILE *output_stream(struct output *output)
{
    return output->stream;
}

static bool publish(void *context, GError **error)
{
    struct output *output = context;
    if (!output->draft_name) {
        /* linkat() cannot replace a file, so the draft takes a name of its own first. */
        g_autofree char *link = descriptor_path(fileno(output->stream));
        output->draft_name = new_draft_name();
        if (linkat(AT_FDCWD, link, output->folder, output->draft_name, AT_SYMLINK_FOLLOW) != 0)
            return fail_errno(error, "cannot write %s", output->path);
    }
    if (renameat(output->folder, output->draft_name, output->folder, output->name) != 0)
        return fail_errno(error, "cannot write %s", output->path);
    g_clear_pointer(&output->draft_name, g_free);
    return true;
}

bool output_commit(struct output *output, GError **error)
{
    bool in_place = output->folder < 0;
    if (fflush(output->stream) != 0 || ferror(output->stream) ||
        (!in_place && fdatasync(fileno(output->stream)) != 0))
        return fail_errno(error, "cannot write %s", output->path);
    return in_place || user_act(publish, output, error);
}

static bool discard(void *context, GError **error G_GNUC_UNUSED)
{
    const struct output *output = context;
    return unlinkat(output->folder, output->draft_name, 0) == 0;
}

void output_close(struct output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->draft_name)
        user_act(discard, output, NULL);
    fd_clear(&output->folder);
    g_free(output->path);
    g_free(output->name);
    g_free(output->draft_name);
    g_free(output);
}

/* The folder of a draft, or else the stream itself. */
static bool find_place(const struct output *output, struct stat *place)
{
    return fstat(output->folder >= 0 ? output->folder : fileno(output->stream), place) == 0;
}

bool outputs_collide(const struct output *a, const struct output *b)
{
    struct stat first, second;
    return find_place(a, &first) && find_place(b, &second) && !S_ISCHR(first.st_mode) &&
           is_same_file(&first, &second) && g_strcmp0(a->name, b->name) == 0;
}

bool output_would_replace(const char *path, const char *input)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(input, &b) == 0 && S_ISREG(a.st_mode) &&
           is_same_file(&a, &b);
}
