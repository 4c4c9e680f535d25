/*
 * One self-contained page: the sources in report/page, and the view as data.
 *
 * Names are JSON. The numbers, of which there can be millions, are varints in base64, and each path
 * holds only what differs from the one before. page/profile.js reads them in the order written
 * here.
 */
#include "report/call_tree.h"
#include "report/format.h"
#include "report/names.h"
#include "report/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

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

/* Encodes as it goes, so that the numbers are never all in memory. */
struct packer {
    FILE *stream;
    uint8_t bytes[12 << 10];
    size_t length;
    int state, saved;
};

static void flush_numbers(struct packer *packer, bool last)
{
    char text[2 * sizeof(packer->bytes)];
    size_t length = g_base64_encode_step(packer->bytes, packer->length, false, text, &packer->state,
                                         &packer->saved);
    if (last)
        length += g_base64_encode_close(false, text + length, &packer->state, &packer->saved);
    fwrite(text, 1, length, packer->stream);
    packer->length = 0;
}

static inline void pack(struct packer *packer, uint64_t number)
{
    if (packer->length + 10 > sizeof(packer->bytes))
        flush_numbers(packer, false);
    for (; number >= 0x80; number >>= 7)
        packer->bytes[packer->length++] = (uint8_t)(number | 0x80);
    packer->bytes[packer->length++] = (uint8_t)number;
}

static void pack_frames(struct packer *packer, const struct view *view)
{
    pack(packer, view->frames->len);
    for (uint32_t i = 0; i < view->frames->len; i++) {
        pack(packer, view_frame(view, i)->function);
        pack(packer, view_frame(view, i)->flags);
    }
}

/* Returns each path's place in the order packed. */
static uint32_t *pack_paths(struct packer *packer, const struct view *view)
{
    g_autoptr(GArray) sorted = paths_sorted(view);
    uint32_t *places = g_new(uint32_t, sorted->len);
    pack(packer, sorted->len);
    pack(packer, view->path_frames->len);
    const uint32_t *previous = NULL;
    uint32_t previous_depth = 0;
    for (uint32_t i = 0; i < sorted->len; i++) {
        uint32_t path = g_array_index(sorted, uint32_t, i), depth = view_depth(view, path);
        const uint32_t *frames = view_path(view, path);
        uint32_t shared = 0;
        while (shared < MIN(depth, previous_depth) && frames[shared] == previous[shared])
            shared++;
        pack(packer, shared);
        pack(packer, depth - shared);
        for (uint32_t j = shared; j < depth; j++)
            pack(packer, frames[j]);
        places[path] = i;
        previous = frames;
        previous_depth = depth;
    }
    return places;
}

/* A set of labels of one side, and the name of its group in each grouping. */
struct label_row {
    uint32_t side, labels;
    uint32_t names[GROUPING_COUNT];
};

static void name_groups(const struct view *view, struct label_row *row, struct string_set *names)
{
    for (enum grouping by = BY_NOTHING + 1; by < GROUPING_COUNT; by++) {
        g_autofree char *name =
            group_name(view->sides[row->side].profile, row->labels, by, !view->comparing);
        g_autofree char *printable = name_printable(name ?: "");
        row->names[by] = string_set_add(names, printable);
    }
}

/* An entry that was filtered out has the path after the last, and counts only towards shares. */
static void pack_entries(struct packer *packer, const struct view *view, const uint32_t *places,
                         struct string_set *group_names)
{
    g_autoptr(GArray) rows = array_of(struct label_row);
    struct intern_index index = {0};
    pack(packer, view->entries->len);
    for (uint32_t i = 0; i < view->entries->len; i++) {
        const struct view_entry *entry = view_entry(view, i);
        struct label_row key = {.side = entry->side, .labels = entry->labels};
        pack(packer, entry->path == INTERN_NONE ? view->paths->len : places[entry->path]);
        pack(packer, intern_row(&index, rows, &key, offsetof(struct label_row, names)));
        pack(packer, (uint64_t)entry->tally.weight[BEFORE]);
        pack(packer, (uint64_t)entry->tally.weight[AFTER]);
        pack(packer, (uint64_t)entry->tally.count);
        /* In sixteenths, because the deviation of a small count is not whole. */
        pack(packer, view->comparing ? (uint64_t)MIN(16 * sqrt(entry->tally.variance), 0x1p63) : 0);
    }
    intern_index_clear(&index);

    pack(packer, rows->len);
    for (guint i = 0; i < rows->len; i++) {
        struct label_row *row = &g_array_index(rows, struct label_row, i);
        name_groups(view, row, group_names);
        for (enum grouping by = BY_NOTHING + 1; by < GROUPING_COUNT; by++)
            pack(packer, row->names[by]);
    }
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

static void write_data(const struct report *report)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    FILE *stream = report->stream;
    write_string(stream, "{\"title\":", report->title);
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        g_autofree char *line = describe_side(view, side);
        write_string(stream, side == BEFORE ? ",\"sides\":[" : ",", line);
    }
    fprintf(stream, "],\"unitNanoseconds\":%" PRId64 ",\"unitIsBytes\":%s",
            unit_nanoseconds(profile), unit_is_bytes(profile) ? "true" : "false");
    write_functions(stream, view);

    struct string_set group_names;
    string_set_init(&group_names);
    struct packer packer = {.stream = stream};
    fputs(",\n\"numbers\":\"", stream);
    pack_frames(&packer, view);
    g_autofree uint32_t *places = pack_paths(&packer, view);
    pack_entries(&packer, view, places, &group_names);
    flush_numbers(&packer, true);

    for (enum grouping by = BY_NOTHING + 1; by < GROUPING_COUNT; by++)
        write_string(stream, by == BY_NOTHING + 1 ? "\",\n\"groupings\":[" : ",",
                     grouping_name(by));
    for (guint i = 0; i < group_names.strings->len; i++)
        write_string(stream, i ? "," : "],\"groupNames\":[", group_names.strings->pdata[i]);
    fputs("]}", stream);
    string_set_clear(&group_names);
}

void write_html(const struct report *report)
{
    const char *mark = strstr(page_markup, INSERTION_MARK);
    fwrite(page_markup, 1, (size_t)(mark - page_markup), report->stream);
    fprintf(report->stream, "<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
            page_style);
    write_data(report);
    fprintf(report->stream, "</script>\n<script>\n%s</script>%s", page_script,
            mark + strlen(INSERTION_MARK));
}
