#include "report/publish.h"

#include "base/output.h"
#include "base/text.h"
#include "base/user.h"
#include "report/display_names.h"
#include "report/view_builder.h"

#include <string.h>
#include <sys/ioctl.h>

/* A report tells all that its capture does, so it is as private. */
#define REPORT_MODE 0600
#define FOLDER_MODE 0700
#define MAX_STEM_LENGTH 120

bool path_is_folder(const char *path)
{
    return !g_str_equal(path, "-") &&
           (g_str_has_suffix(path, "/") || g_file_test(path, G_FILE_TEST_IS_DIR));
}

bool stream_takes_color(FILE *stream)
{
    return isatty(fileno(stream)) && !*(g_getenv("NO_COLOR") ?: "") &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static const char *default_root(const struct format *format, const struct selection *sides)
{
    /* Two builds to compare often have two names. */
    if (sides[AFTER].profile || !(format->traits & FORMAT_ROOTED))
        return NULL;
    bool by_thread = format->traits & FORMAT_LANES && profile_is_timeline(sides->profile);
    return label_info(by_thread ? LABEL_TID : LABEL_PROCESS)->name;
}

/* @group is NULL for the whole selection, which must then show something if it has anything. */
static bool write_report(const struct publication *publication, const struct selection *sides,
                         const char *group, FILE *stream, GError **error)
{
    const struct format *format = publication->format;
    struct view_options options = publication->view;
    options.root = publication->by && !group ? publication->by : default_root(format, sides);
    options.keep_locations = format->traits & FORMAT_NEEDS_TIMELINE;
    autoptr(view) view = view_new(sides, &options);
    if (!group && view->entries->len && !view->paths->len)
        return fail(error, "no stack is left after --focus and --ignore");

    g_autofree char *whole_title =
        group ? g_strdup_printf("%s: %s %s", publication->report.title, publication->by, group)
              : g_strdup(publication->report.title);
    g_autofree char *title = name_printable(whole_title);
    struct report report = publication->report;
    report.view = view;
    report.title = title;
    report.group = group;
    report.stream = stream;
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0) {
        if (format->traits & FORMAT_BINARY)
            return fail_usage(error, "the %s format is not text; use -o FILE", format->name);
        report.terminal_columns = size.ws_col ?: 80;
        report.color = stream_takes_color(stream);
    }
    format->write(&report);
    return true;
}

static struct output *open_buffered(const char *path, GError **error)
{
    static char buffer[256 << 10]; /* one output is open at a time */
    struct output *output = output_open(path, REPORT_MODE, error);
    if (output)
        setvbuf(output_stream(output), buffer, _IOFBF, sizeof(buffer));
    return output;
}

static bool write_file(const struct publication *publication, const struct selection *sides,
                       const char *group, const char *path, GError **error)
{
    autoptr(output) output = open_buffered(path, error);
    return output && write_report(publication, sides, group, output_stream(output), error) &&
           output_commit(output, error);
}

static bool write_sections(const struct publication *publication, const GArray *groups,
                           GError **error)
{
    autoptr(output) output = open_buffered(publication->path, error);
    if (!output)
        return false;
    bool is_list = publication->format->traits & FORMAT_LIST;
    fputs(is_list ? "[\n" : "", output_stream(output));
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = &g_array_index(groups, struct group, i);
        fputs(!i ? "" : is_list ? ",\n" : "\n", output_stream(output));
        if (!write_report(publication, group->sides, group->name, output_stream(output), error))
            return false;
    }
    fputs(is_list ? "]\n" : "", output_stream(output));
    return output_commit(output, error);
}

/*
 * A process chooses its own name, so only harmless characters reach the file's. @taken counts the
 * uses of each stem, in lower case because some file systems ignore case.
 */
static char *unique_stem(const char *group, GHashTable *taken)
{
    g_autoptr(GString) stem = g_string_new(NULL);
    for (const char *at = group; *at && stem->len < MAX_STEM_LENGTH; at++)
        if (g_ascii_isalnum(*at) || *at == '_' || (stem->len && strchr(".@+", *at)))
            g_string_append_c(stem, *at);
        else if (stem->len && stem->str[stem->len - 1] != '-')
            g_string_append_c(stem, '-');
    if (g_str_has_suffix(stem->str, "-"))
        g_string_truncate(stem, stem->len - 1);
    if (!stem->len)
        g_string_assign(stem, g_str_equal(group, "/") ? "root" : "_");

    char *key = g_ascii_strdown(stem->str, -1);
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(taken, key)) + 1;
    g_hash_table_insert(taken, key, GUINT_TO_POINTER(uses));
    return uses == 1 ? g_strdup(stem->str) : g_strdup_printf("%s~%u", stem->str, uses);
}

static bool make_folder(void *path, GError **error)
{
    return g_mkdir_with_parents(path, FOLDER_MODE) == 0 ||
           fail_errno(error, "cannot make the folder %s", (char *)path);
}

static bool write_folder(const struct publication *publication, const GArray *groups,
                         GError **error)
{
    if (!user_act(make_folder, (void *)publication->path, error))
        return false;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = &g_array_index(groups, struct group, i);
        g_autofree char *stem = unique_stem(group->name, taken);
        g_autofree char *name = g_strconcat(stem, publication->format->extensions[0], NULL);
        g_autofree char *path = g_build_filename(publication->path, name, NULL);
        if (!write_file(publication, group->sides, group->name, path, error))
            return false;
    }
    notice("wrote %u report%s in %s", groups->len, groups->len == 1 ? "" : "s", publication->path);
    return true;
}

bool publish(const struct publication *publication, const struct selection sides[SIDE_COUNT],
             GError **error)
{
    bool to_folder = path_is_folder(publication->path);
    if (to_folder && !publication->by)
        return fail_usage(error, "%s is a folder; name a file, or split the report with --by",
                          publication->path);
    if (!to_folder && !(publication->by && publication->format->traits & FORMAT_SECTIONS))
        return write_file(publication, sides, NULL, publication->path, error);

    g_autoptr(GArray) groups = groups_split(sides, publication->by, publication->view.no_kernel);
    return to_folder ? write_folder(publication, groups, error)
                     : write_sections(publication, groups, error);
}
