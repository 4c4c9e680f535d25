/*
 * One self-contained page: the sources in report/page, and the view as data.
 *
 * The data is two blocks, each gzipped and in base64. Names are JSON. The numbers, of which there
 * can be millions, are varints, and each path holds only what differs from the one before.
 * page/profile.js reads them in the order written here.
 */
#include "base/gzip.h"
#include "profile/wire.h"
#include "report/call_tree.h"
#include "report/display_names.h"
#include "report/format.h"
#include "report/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Each costs a number for every set of labels, and a file may have any number of keys. */
#define MAX_PICKERS 24

#define PAGE_FILE(name) ".incbin \"userspace/report/page/" name "\"\n"
#define EMBED(symbol, files)    \
    extern const char symbol[]; \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection")

EMBED(page_markup, PAGE_FILE("index.html"));
EMBED(page_style, PAGE_FILE("page.css"));
EMBED(page_script,
      PAGE_FILE("profile.js") PAGE_FILE("call_tree.js") PAGE_FILE("figures.js")
          PAGE_FILE("palette.js") PAGE_FILE("flame.js") PAGE_FILE("table.js") PAGE_FILE("main.js"));

#define INSERTION_MARK "<!-- The style, the data and the scripts go here. -->"

/* Encodes as it goes, so that the data is never all in memory. */
struct block {
    FILE *page, *content;
    int state, saved; /* base64's */
};

static void put_base64(const void *bytes, size_t size, void *context)
{
    struct block *block = context;
    g_autofree char *text = g_malloc(2 * size + 8);
    fwrite(text, 1, g_base64_encode_step(bytes, size, false, text, &block->state, &block->saved),
           block->page);
}

static FILE *block_open(struct block *block, FILE *page, const char *id)
{
    fprintf(page, "<script id=\"%s\" type=\"text/plain\">", id);
    *block = (struct block){.page = page, .content = gzip_open(put_base64, block)};
    return block->content;
}

static void block_close(struct block *block)
{
    char text[8];
    fclose(block->content);
    fwrite(text, 1, g_base64_encode_close(false, text, &block->state, &block->saved), block->page);
    fputs("</script>\n", block->page);
}

static inline void pack(FILE *stream, uint64_t number)
{
    uint8_t bytes[WIRE_MAX_VARINT_BYTES], *end = wire_put_varint(bytes, number);
    for (const uint8_t *at = bytes; at < end; at++)
        putc_unlocked(*at, stream);
}

static void pack_frames(FILE *stream, const struct view *view)
{
    pack(stream, view->frames->len);
    for (uint32_t i = 0; i < view->frames->len; i++) {
        pack(stream, view_frame(view, i)->function);
        pack(stream, view_frame(view, i)->flags);
    }
}

/* Returns each path's place in the order packed. */
static uint32_t *pack_paths(FILE *stream, const struct view *view)
{
    g_autofree struct sorted_path *sorted = paths_sorted(view);
    uint32_t *places = g_new(uint32_t, view->paths->len);
    pack(stream, view->paths->len);
    pack(stream, view->path_frames->len);
    for (uint32_t i = 0; i < view->paths->len; i++) {
        const uint32_t *frames = sorted_frames(view, sorted, i);
        pack(stream, sorted[i].shared);
        pack(stream, sorted[i].frames.length - sorted[i].shared);
        for (uint32_t j = sorted[i].shared; j < sorted[i].frames.length; j++)
            pack(stream, frames[j]);
        places[sorted[i].path] = i;
    }
    return places;
}

/* The labels that the page can narrow to, and the names of their groups. */
struct pickers {
    GPtrArray *keys; /* borrowed from the profiles */
    struct string_set names;
};

static void find_picker_keys(const struct profile *profile, GPtrArray *found)
{
    g_autoptr(GArray) keys = labels_keys(profile);
    for (guint i = 0; i < keys->len && found->len < MAX_PICKERS; i++) {
        string_id key = g_array_index(keys, string_id, i);
        const char *name = profile_string(profile, key);
        if (!(label_info(key)->traits & LABEL_NO_PICKER) &&
            !g_ptr_array_find_with_equal_func(found, name, g_str_equal, NULL))
            g_ptr_array_add(found, (void *)name);
    }
}

struct label_row {
    uint32_t side, labels;
};

static void pack_groups(FILE *stream, const struct view *view, struct label_row row,
                        struct pickers *pickers)
{
    const struct profile *profile = view->sides[row.side].profile;
    for (guint i = 0; i < pickers->keys->len; i++) {
        struct grouping grouping = {profile, profile_find_string(profile, pickers->keys->pdata[i]),
                                    .with_ids = !view->comparing};
        g_autofree char *name = group_name(&grouping, row.labels);
        g_autofree char *printable = name_printable(name ?: "");
        pack(stream, string_set_add(&pickers->names, printable));
    }
}

/* An entry that was filtered out has the path after the last, and counts only towards shares. */
static void pack_entries(FILE *stream, const struct view *view, const uint32_t *places,
                         struct pickers *pickers)
{
    g_autoptr(GArray) rows = array_of(struct label_row);
    struct intern_index index = {0};
    pack(stream, view->entries->len);
    for (uint32_t i = 0; i < view->entries->len; i++) {
        const struct view_entry *entry = view_entry(view, i);
        struct label_row key = {.side = entry->side, .labels = entry->labels};
        pack(stream, entry->path == INTERN_NONE ? view->paths->len : places[entry->path]);
        pack(stream, intern_row(&index, rows, &key, sizeof(key)));
        pack(stream, (uint64_t)entry->tally.weight[BEFORE]);
        pack(stream, (uint64_t)entry->tally.weight[AFTER]);
        pack(stream, (uint64_t)entry->tally.count);
        /* In sixteenths, because the deviation of a small count is not whole. */
        pack(stream, view->comparing ? (uint64_t)MIN(16 * sqrt(entry->tally.variance), 0x1p63) : 0);
    }
    intern_index_clear(&index);

    pack(stream, rows->len);
    for (guint i = 0; i < rows->len; i++)
        pack_groups(stream, view, g_array_index(rows, struct label_row, i), pickers);
}

static void write_string(FILE *stream, const char *before, const char *printable)
{
    g_autofree char *json = name_as_json(printable);
    fputs(before, stream);
    fputs(json, stream);
}

static void write_functions(FILE *stream, const struct view *view)
{
    fputs(",\n\"functions\":[", stream);
    for (uint32_t i = 0; i < view->functions->len; i++) {
        const struct view_function *function = view_function(view, i);
        const char *name = view_string(view, function->name);
        g_autofree char *shortened = name_shortened(name);
        write_string(stream, i ? ",\n[" : "[", name);
        write_string(stream, ",", g_str_equal(name, shortened) ? "" : shortened);
        write_string(stream, ",", view_string(view, function->binary));
        fprintf(stream, ",%u]", function->flags);
    }
    fputc(']', stream);
}

static void write_names(FILE *stream, const struct report *report, const struct pickers *pickers)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    write_string(stream, "{\"title\":", report->title);
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        g_autofree char *line = describe_side(view, side);
        write_string(stream, side == BEFORE ? ",\"sides\":[" : ",", line);
    }
    fprintf(stream, "],\"unitNanoseconds\":%" PRId64 ",\"unitIsBytes\":%s",
            unit_nanoseconds(profile), unit_is_bytes(profile) ? "true" : "false");
    write_functions(stream, view);
    fputs(",\n\"groupings\":[", stream);
    for (guint i = 0; i < pickers->keys->len; i++) {
        g_autofree char *key = name_printable(pickers->keys->pdata[i]);
        write_string(stream, i ? "," : "", key);
    }
    const GPtrArray *names = pickers->names.strings;
    for (guint i = 0; i < names->len; i++)
        write_string(stream, i ? "," : "],\"groupNames\":[", names->pdata[i]);
    fputs("]}", stream);
}

static void write_data(const struct report *report)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (enum side side = BEFORE; side <= report->view->comparing; side++)
        find_picker_keys(report->view->sides[side].profile, keys);
    struct pickers pickers = {.keys = keys};
    string_set_init(&pickers.names);
    struct block block;
    FILE *numbers = block_open(&block, report->stream, "numbers");
    pack_frames(numbers, report->view);
    g_autofree uint32_t *places = pack_paths(numbers, report->view);
    pack_entries(numbers, report->view, places, &pickers);
    block_close(&block);

    write_names(block_open(&block, report->stream, "names"), report, &pickers);
    block_close(&block);
    string_set_clear(&pickers.names);
}

void write_html(const struct report *report)
{
    const char *mark = strstr(page_markup, INSERTION_MARK);
    fwrite(page_markup, 1, (size_t)(mark - page_markup), report->stream);
    fprintf(report->stream, "<style>\n%s</style>\n", page_style);
    write_data(report);
    fprintf(report->stream, "<script>\n%s</script>%s", page_script, mark + strlen(INSERTION_MARK));
}
