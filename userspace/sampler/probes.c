#include "sampler/probes.h"

#include "binaries/guarded.h"
#include "probes/placer.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* A file, by however many paths it was named. */
struct probed_file {
    const char *path;
    int fd; /* kept open, so that the probes go into the file that their offsets came from */
    dev_t device;
    ino_t inode;
    GPtrArray *functions;
    GBytes *sites; /* struct probe_site */
};

struct probes {
    GPtrArray *paths, *files, *links;
};

static void free_file(void *data)
{
    struct probed_file *file = data;
    guarded_close(&file->fd);
    g_ptr_array_unref(file->functions);
    g_bytes_unref(file->sites);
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

static struct probed_file *open_file(struct probes *probes, const char *name, GError **error)
{
    g_autofree char *path = find_file(name);
    guardedfd int fd = guarded_open(NULL, path, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        error_set(error, UNSPOOL_ERROR_FAILED, "cannot probe %s: %s", name,
                  errno == ENOENT || errno == EINVAL ? "there is no such regular file"
                                                     : g_strerror(errno));
        return NULL;
    }
    for (guint i = 0; i < probes->files->len; i++) {
        struct probed_file *known = probes->files->pdata[i];
        if (known->device == status.st_dev && known->inode == status.st_ino)
            return known;
    }
    struct probed_file *file = g_new(struct probed_file, 1);
    *file = (struct probed_file){.path = path,
                                 .fd = g_steal_fd(&fd),
                                 .device = status.st_dev,
                                 .inode = status.st_ino,
                                 .functions = g_ptr_array_new_null_terminated(1, g_free, true)};
    g_ptr_array_add(probes->paths, g_steal_pointer(&path));
    g_ptr_array_add(probes->files, file);
    return file;
}

static bool add_probe(struct probes *probes, const char *spec, GError **error)
{
    const char *colon = strchr(spec, ':');
    if (!colon || colon == spec || !colon[1])
        return fail_usage(error, "the probe '%s' is not of the form FILE:FUNCTION", spec);
    g_autofree char *name = g_strndup(spec, (gsize)(colon - spec));
    struct probed_file *file = open_file(probes, name, error);
    if (file)
        g_ptr_array_add(file->functions, g_strdup(colon + 1));
    return file;
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

struct probes *probes_new(char **specs, GError **error)
{
    autoptr(probes) probes = g_new0(struct probes, 1);
    probes->paths = g_ptr_array_new_null_terminated(1, g_free, true);
    probes->files = g_ptr_array_new_with_free_func(free_file);
    probes->links = g_ptr_array_new_with_free_func(destroy_link);
    for (; *specs; specs++)
        if (!add_probe(probes, *specs, error))
            return NULL;
    for (guint i = 0; i < probes->files->len; i++) {
        struct probed_file *file = probes->files->pdata[i];
        if (!(file->sites = placer_ask(file->fd, (char **)file->functions->pdata, error))) {
            g_prefix_error(error, "cannot probe %s: ", file->path);
            return NULL;
        }
    }
    return g_steal_pointer(&probes);
}

void probes_free(struct probes *probes)
{
    g_ptr_array_unref(probes->links);
    g_ptr_array_unref(probes->files);
    g_ptr_array_unref(probes->paths);
    g_free(probes);
}

char **probes_files(const struct probes *probes)
{
    return (char **)probes->paths->pdata;
}

static bool attach_file(struct probes *probes, const struct probed_file *file,
                        struct bpf_program *program, GError **error)
{
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file->fd);
    gsize size;
    const struct probe_site *sites = g_bytes_get_data(file->sites, &size);
    for (size_t i = 0; i < size / sizeof(*sites); i++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = sites[i].cookie);
        /* For every process, and filtered in BPF: a uprobe event cannot follow a fork. */
        struct bpf_link *link =
            bpf_program__attach_uprobe_opts(program, -1, opened, sites[i].file_offset, &options);
        if (!link)
            return fail_errno(error, "cannot probe %s at offset %#x", file->path,
                              sites[i].file_offset);
        g_ptr_array_add(probes->links, link);
    }
    return true;
}

bool probes_attach(struct probes *probes, struct bpf_program *program, GError **error)
{
    for (guint i = 0; i < probes->files->len; i++)
        if (!attach_file(probes, probes->files->pdata[i], program, error))
            return false;
    return true;
}

void probes_detach(struct probes *probes)
{
    g_ptr_array_set_size(probes->links, 0);
}
