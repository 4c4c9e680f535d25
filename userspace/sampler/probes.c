#include "sampler/probes.h"

#include <string.h>

struct probes {
    GPtrArray *files, *functions, *links;
};

static bool add_probe(struct probes *probes, const char *probe, GError **error)
{
    const char *colon = strchr(probe, ':');
    if (!colon || colon == probe || !colon[1])
        return fail_usage(error, "the probe '%s' is not of the form FILE:FUNCTION", probe);
    g_autofree char *file = g_strndup(probe, (gsize)(colon - probe));
    /* libbpf looks a bare name up among the system's libraries and programs. */
    bool is_path = strchr(file, '/') || g_file_test(file, G_FILE_TEST_EXISTS);
    if (is_path && !g_file_test(file, G_FILE_TEST_IS_REGULAR))
        return fail(error, "cannot probe %s: there is no such regular file", file);
    g_ptr_array_add(probes->files,
                    is_path ? g_canonicalize_filename(file, NULL) : g_steal_pointer(&file));
    g_ptr_array_add(probes->functions, g_strdup(colon + 1));
    return true;
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

struct probes *probes_new(char **specs, GError **error)
{
    autoptr(probes) probes = g_new0(struct probes, 1);
    probes->files = g_ptr_array_new_null_terminated(1, g_free, true);
    probes->functions = g_ptr_array_new_with_free_func(g_free);
    probes->links = g_ptr_array_new_with_free_func(destroy_link);
    for (; *specs; specs++)
        if (!add_probe(probes, *specs, error))
            return NULL;
    return g_steal_pointer(&probes);
}

void probes_free(struct probes *probes)
{
    g_ptr_array_unref(probes->links);
    g_ptr_array_unref(probes->files);
    g_ptr_array_unref(probes->functions);
    g_free(probes);
}

char **probes_files(const struct probes *probes)
{
    return (char **)probes->files->pdata;
}

bool probes_attach(struct probes *probes, struct bpf_program *program, GError **error)
{
    for (guint i = 0; i < probes->files->len; i++) {
        const char *file = probes->files->pdata[i];
        LIBBPF_OPTS(bpf_uprobe_opts, options, .func_name = probes->functions->pdata[i]);
        /* For every process, and filtered in BPF: a uprobe event cannot follow a fork. */
        struct bpf_link *link = bpf_program__attach_uprobe_opts(program, -1, file, 0, &options);
        if (!link && errno == ENOENT)
            return fail(error, "%s has no function '%s'; give its symbol's name, as `nm` prints it",
                        file, options.func_name);
        if (!link && errno == LIBBPF_ERRNO__FORMAT)
            return fail(error, "%s is not ELF, or has several functions named '%s'", file,
                        options.func_name);
        if (!link)
            return fail_errno(error, "cannot probe %s:%s", file, options.func_name);
        g_ptr_array_add(probes->links, link);
    }
    return true;
}

void probes_detach(struct probes *probes)
{
    g_ptr_array_set_size(probes->links, 0);
}
