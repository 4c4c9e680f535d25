#include "cli/runs.h"

#include "cli/report_options.h"
#include "profile/merge.h"
#include "profile/origin.h"

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static GPtrArray *list_captures(const char *path, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!path_is_folder(path)) {
        g_ptr_array_add(paths, g_strdup(path));
        return g_steal_pointer(&paths);
    }
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    if (!folder)
        return NULL;
    for (const char *name; paths->len <= MAX_RUNS && (name = g_dir_read_name(folder));) {
        const struct format *format = format_of_path(name);
        if (name[0] != '.' && format && format->traits & FORMAT_CAPTURE)
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    }
    g_ptr_array_sort(paths, by_name);
    if (paths->len && paths->len <= MAX_RUNS)
        return g_steal_pointer(&paths);
    if (paths->len)
        error_set(error, UNSPOOL_ERROR_FAILED, "%s has more than %d captures", path, MAX_RUNS);
    else
        error_set(error, UNSPOOL_ERROR_FAILED, "no capture (*.pb.gz, *.pprof) is in %s", path);
    return NULL;
}

/* @unmatched gets the error for a run of which the options select nothing. */
static bool add_run(struct profile *merged, const char *path, uint32_t number, GError **unmatched,
                    GError **error)
{
    autoptr(profile) run = NULL;
    if (!report_read(path, &run, NULL, NULL, error))
        return false;
    if (!report_check_comparable(run, path, error))
        return false;
    profile_drop_weightless(run);
    labels_give_all(run, label_of_number(profile_intern(run, RUN_LABEL), number, 0));
    g_autoptr(GArray) samples = report_select(run, error);
    if (samples && run->samples->len && !samples->len && !*unmatched)
        report_fail_empty(run, unmatched);
    int64_t duration_ns = merged->duration_ns + run->duration_ns;
    if (!samples ||
        !profile_merge_samples(merged, run, (uint32_t *)samples->data, samples->len, error)) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    merged->duration_ns = duration_ns;
    origin_merge(merged, run);
    return true;
}

struct profile *runs_read(const char *path, GError **unmatched, GError **error)
{
    g_autoptr(GPtrArray) paths = list_captures(path, error);
    if (!paths)
        return NULL;
    autoptr(profile) merged = profile_new();
    for (guint i = 0; i < paths->len; i++)
        if (!add_run(merged, paths->pdata[i], i + 1, unmatched, error))
            return NULL;
    merged->runs = paths->len;
    merged->duration_ns /= MAX(paths->len, 1);
    return g_steal_pointer(&merged);
}
