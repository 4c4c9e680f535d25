#include "report/formats/html_source.h"

#include "base/text.h"

#include <string.h>

#define CONTEXT_LINES 4

struct excerpt {
    const struct source_file *file;
    bool is_too_short; /* for one of its lines, so it is not the file that was built */
    bool kept[];       /* for each line, from 0 */
};

struct excerpts {
    struct source_folder *folder;
    GTree *files; /* the capture's name for each to its struct excerpt */
};

static int compare_names(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return strcmp(a, b);
}

struct excerpts *excerpts_new(struct source_folder *folder)
{
    struct excerpts *excerpts = g_new(struct excerpts, 1);
    *excerpts = (struct excerpts){folder, g_tree_new_full(compare_names, NULL, g_free, g_free)};
    return excerpts;
}

void excerpts_free(struct excerpts *excerpts)
{
    g_tree_unref(excerpts->files);
    g_free(excerpts);
}

void excerpts_add(struct excerpts *excerpts, const char *name, uint32_t line)
{
    const struct source_file *file = source_folder_find(excerpts->folder, name);
    if (!file)
        return;
    struct excerpt *excerpt = g_tree_lookup(excerpts->files, name);
    if (!excerpt) {
        excerpt = g_malloc0(sizeof(*excerpt) + file->lines->len);
        excerpt->file = file;
        g_tree_insert(excerpts->files, g_strdup(name), excerpt);
    }
    if (line > file->lines->len) {
        excerpt->is_too_short = true;
        return;
    }
    uint32_t end = MIN(line + CONTEXT_LINES, file->lines->len);
    for (uint32_t i = line - MIN(line, CONTEXT_LINES + 1); i < end; i++)
        excerpt->kept[i] = true;
}

/* [number, text] for each line. */
static json_object *list_lines(const struct excerpt *excerpt)
{
    json_object *lines = json_object_new_array();
    for (guint i = 0; i < excerpt->file->lines->len && !excerpt->is_too_short; i++) {
        if (!excerpt->kept[i])
            continue;
        json_object *line = json_object_new_array_ext(2);
        json_object_array_add(line, json_object_new_int64(i + 1));
        json_object_array_add(line, json_printable(excerpt->file->lines->pdata[i]));
        json_object_array_add(lines, line);
    }
    return lines;
}

void excerpts_write(const struct excerpts *excerpts, FILE *page, int64_t recorded_ns)
{
    json_object *files = json_object_new_array();
    for (GTreeNode *node = g_tree_node_first(excerpts->files); node;
         node = g_tree_node_next(node)) {
        const struct excerpt *excerpt = g_tree_node_value(node);
        bool is_newer = recorded_ns && excerpt->file->modified_ns > recorded_ns;
        json_object *file = json_object_new_object();
        json_object_object_add(file, "name", json_printable(g_tree_node_key(node)));
        json_object_object_add(file, "found", json_printable(excerpt->file->path));
        json_object_object_add(file, "isNewer", json_object_new_boolean(is_newer));
        json_object_object_add(file, "isTooShort", json_object_new_boolean(excerpt->is_too_short));
        json_object_object_add(file, "lines", list_lines(excerpt));
        json_object_array_add(files, file);
    }
    if (!g_tree_nnodes(excerpts->files))
        notice("--source: none of the page's source files is under that folder");
    block_write_json(page, "source", files);
}
