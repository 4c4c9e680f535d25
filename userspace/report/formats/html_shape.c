#include "report/formats/html_shape.h"

#include "report/call_tree.h"
#include "report/costs.h"
#include "report/display_names.h"
#include "report/view_builder.h"

/* Which of a function's changes are within noise. */
enum noise_mark {
    NOISE_IN_SELF = 1,
    NOISE_IN_TOTAL = 2,
};

/* Each path holds only what differs from the one before. Then comes each entry's path. */
static void pack_paths(FILE *stream, const struct view *view)
{
    g_autofree struct sorted_path *sorted = paths_sorted(view);
    g_autofree uint32_t *places = g_new(uint32_t, view->paths->len);
    g_autofree uint32_t *owners = costs_owner_depths(view);
    uint64_t unshared = 0;
    for (uint32_t i = 0; i < view->paths->len; i++)
        unshared += sorted[i].frames.length - sorted[i].shared;
    pack(stream, view->paths->len);
    pack(stream, view->path_frames->len);
    pack(stream, unshared);
    for (uint32_t i = 0; i < view->paths->len; i++) {
        const uint32_t *frames = sorted_frames(view, sorted, i);
        uint32_t length = sorted[i].frames.length;
        pack(stream, sorted[i].shared);
        pack(stream, length - sorted[i].shared);
        for (uint32_t j = sorted[i].shared; j < length; j++)
            pack(stream, frames[j]);
        pack(stream, length - 1 - owners[sorted[i].path]);
        places[sorted[i].path] = i;
    }
    /* One that was filtered out has the path after the last, and counts only towards shares. */
    for (uint32_t i = 0; i < view->entries->len; i++) {
        uint32_t path = view_entry(view, i)->path;
        pack(stream, path == INTERN_NONE ? view->paths->len : places[path]);
    }
}

static FILE *open_part(struct block *block, FILE *page, const char *part, const char *name)
{
    g_autofree char *id = g_strconcat(part, "-", name, NULL);
    return block_open(block, page, id);
}

static void write_paths(FILE *page, const struct view *view, const char *name)
{
    struct block block;
    FILE *stream = open_part(&block, page, "paths", name);
    pack(stream, view->frames->len);
    for (uint32_t i = 0; i < view->frames->len; i++) {
        pack(stream, view_frame(view, i)->function);
        pack(stream, view_frame(view, i)->flags);
    }
    pack_paths(stream, view);
    block_close(&block);
}

static void note_lines(const struct view *view, struct excerpts *excerpts)
{
    /* The stacks that were filtered out have left frames too. */
    g_autofree bool *is_shown = g_new0(bool, view->frames->len);
    for (uint32_t i = 0; i < view->path_frames->len; i++)
        is_shown[g_array_index(view->path_frames, uint32_t, i)] = true;
    for (uint32_t i = 0; i < view->frames->len; i++) {
        const struct view_site *site = view_site(view, view_frame(view, i)->location);
        if (is_shown[i] && site->line)
            excerpts_add(excerpts, view_string(view, site->file), site->line);
    }
}

/* The same paths with a frame for each source line. Adds the files' names to @names. */
static void write_lines(FILE *page, const struct view *plain, const char *name, json_object *names,
                        struct excerpts *excerpts)
{
    struct view_options options = plain->options;
    options.keep_sites = true;
    /* It meets the functions in the same order, and so numbers them alike. */
    autoptr(view) view = view_again(plain, &options);
    g_assert(view->functions->len == plain->functions->len);

    struct string_set files;
    string_set_init(&files);
    struct block block;
    FILE *stream = open_part(&block, page, "lines", name);
    g_autofree uint32_t *file_of = g_new0(uint32_t, view->functions->len);
    pack(stream, view->frames->len);
    for (uint32_t i = 0; i < view->frames->len; i++) {
        const struct view_frame *frame = view_frame(view, i);
        const struct view_site *site = view_site(view, frame->location);
        uint32_t file = string_set_add(&files, view_string(view, site->file));
        uint32_t *known = &file_of[frame->function];
        if (file)
            *known = *known && *known != file ? string_set_add(&files, "(several files)") : file;
        pack(stream, frame->function);
        pack(stream, file);
        pack(stream, site->line);
    }
    pack_paths(stream, view);
    block_close(&block);
    json_object_object_add(names, "files", json_list(files.strings));
    string_set_clear(&files);
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < view->functions->len; i++)
        json_object_array_add(list, json_object_new_int64(file_of[i]));
    json_object_object_add(names, "fileOf", list);
    if (excerpts)
        note_lines(view, excerpts);
}

/* The marks of `unspool diff`'s own table, for each function. */
static uint8_t *find_noise(const struct view *view)
{
    uint8_t *marks = g_new0(uint8_t, view->functions->len);
    g_autoptr(GArray) costs = view->comparing ? costs_of_functions(view, ORDER_SELF) : NULL;
    for (guint i = 0; costs && i < costs->len; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        marks[cost->function] = (tally_is_noise(&cost->self) ? NOISE_IN_SELF : 0) |
                                (tally_is_noise(&cost->total) ? NOISE_IN_TOTAL : 0);
    }
    return marks;
}

/* As JSON objects, the functions would take several times the memory of the view. */
static void write_functions(FILE *stream, const struct view *view)
{
    g_autofree uint8_t *noise = find_noise(view);
    for (uint32_t i = 0; i < view->functions->len; i++) {
        const struct view_function *function = view_function(view, i);
        const char *whole = view_string(view, function->name);
        g_autofree char *shortened = name_shortened(whole);
        g_autofree char *name = name_as_json(whole);
        g_autofree char *other = name_as_json(g_str_equal(whole, shortened) ? "" : shortened);
        g_autofree char *binary = name_as_json(view_string(view, function->binary));
        fprintf(stream, "%s[%s,%s,%s,%u,%u]", i ? ",\n" : "", name, other, binary, function->flags,
                noise[i]);
    }
}

void html_write_shape(FILE *page, const struct view *view, const char *name,
                      struct excerpts *excerpts)
{
    json_object *names = json_object_new_object();
    write_paths(page, view, name);
    /* The lines of two builds do not match. */
    if (!view->comparing)
        write_lines(page, view, name, names, excerpts);

    struct block block;
    FILE *stream = open_part(&block, page, "functions", name);
    fprintf(stream, "[%s,[", json_object_to_json_string_ext(names, JSON_C_TO_STRING_PLAIN));
    write_functions(stream, view);
    fputs("]]", stream);
    block_close(&block);
    json_object_put(names);
}
