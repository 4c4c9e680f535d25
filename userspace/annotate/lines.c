#include "annotate/lines.h"

#include "base/text.h"
#include "profile/intern.h"
#include "report/display_names.h"

#include <stddef.h>

/* Lines around each that has time. A function's head is shown if it is no further than the last. */
#define CONTEXT_LINES 4
#define HEAD_LINES 40

struct row {
    string_id file;
    uint32_t line;
    /* For a row of inlined code, 1 + its function, and its line. Otherwise 0. */
    uint32_t inlined, inlined_line;
    uint32_t start_line;
    struct row_cost cost;
};

static int in_order(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    const int64_t orders[] = {(int64_t)a->file - b->file, (int64_t)a->line - b->line,
                              !!a->inlined - !!b->inlined, b->cost.total - a->cost.total};
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (orders[i])
            return orders[i] < 0 ? -1 : 1;
    return 0;
}

static GArray *count_rows(const struct subject *subject)
{
    const struct profile *profile = subject->profile;
    GArray *rows = array_of(struct row);
    struct intern_index index = {0};
    for (guint i = 0; i < subject->visits->len; i++) {
        const struct visit *visit = &g_array_index(subject->visits, struct visit, i);
        const struct profile_line *line = profile_line(profile, visit->line);
        const struct profile_function *function = profile_function(profile, line->function);
        struct row row = {function->file, line->line, .start_line = function->start_line};
        uint32_t at = intern_row(&index, rows, &row, offsetof(struct row, start_line));
        row_cost_add(&g_array_index(rows, struct row, at).cost, visit, visit->is_self);

        uint32_t innermost = profile_location(profile, visit->location)->first_line;
        if (innermost == visit->line)
            continue;
        row.inlined = 1 + profile_line(profile, innermost)->function;
        row.inlined_line = profile_line(profile, innermost)->line;
        at = intern_row(&index, rows, &row, offsetof(struct row, start_line));
        row_cost_add(&g_array_index(rows, struct row, at).cost, visit, visit->is_leaf);
    }
    intern_index_clear(&index);
    g_array_sort(rows, in_order);
    return rows;
}

static const char *text_of(const struct source_file *file, uint32_t line)
{
    return file && line - 1 < file->lines->len ? file->lines->pdata[line - 1] : "";
}

static void write_inlined(const struct listing *listing, struct source_folder *folder,
                          const struct source_file *own, const struct row *row)
{
    const struct profile *profile = listing->subject->profile;
    const struct profile_function *function = profile_function(profile, row->inlined - 1);
    const char *path = profile_string(profile, function->file);
    g_autofree char *name = name_printable(profile_string(profile, function->name));
    g_autofree char *short_name = name_fitted(name, 40), *file = name_printable(name_of_file(path));
    const char *text = text_of(function->file == row->file ? own : source_folder_find(folder, path),
                               row->inlined_line);
    listing_write_row(listing, &row->cost, "%8s└ %s %s:%u  %s", "", short_name, file,
                      row->inlined_line, text + strspn(text, " "));
}

static void write_context(const struct listing *listing, const struct source_file *file,
                          uint64_t first, uint64_t end)
{
    for (uint64_t line = first; file && line < MIN(end, file->lines->len + 1ULL); line++)
        listing_write_row(listing, NULL, "%6u  %s", (unsigned)line, text_of(file, (uint32_t)line));
}

/* NULL unless it can be the file that was compiled. */
static const struct source_file *open_source(const struct listing *listing,
                                             struct source_folder *folder, const struct row *last)
{
    const struct profile *profile = listing->subject->profile;
    const char *path = profile_string(profile, last->file);
    const struct source_file *file = source_folder_find(folder, path);
    if (file && last->line > file->lines->len) {
        notice("%s has no line %u, so it is not the file that ran", file->path, last->line);
        file = NULL;
    } else if (file && profile->start_ns && file->modified_ns > profile->start_ns) {
        notice("%s is newer than the capture, so its lines may have moved", file->path);
    } else if (!file && *path) {
        notice("%s is not under the source folder; name its folder with --source", path);
    }
    g_autofree char *shown = name_printable(*path ? path : "(no file)");
    g_autofree char *place = file && !g_str_equal(file->path, shown)
                                 ? g_strdup_printf("%s (read from %s)", shown, file->path)
                                 : g_strdup(shown);
    listing_write_heading(listing, place, "  Line  Source");
    return file;
}

static void write_file(const struct listing *listing, struct source_folder *folder,
                       const struct row *rows, const struct row *end)
{
    const struct source_file *file = open_source(listing, folder, end - 1);
    uint64_t next = 0; /* the line after the last that was written */
    for (const struct row *row = rows; row < end; row++) {
        if (row->inlined) {
            write_inlined(listing, folder, file, row);
            continue;
        }
        uint64_t first = row->line - MIN(row->line - 1, CONTEXT_LINES);
        if (!next && row->line - row->start_line <= HEAD_LINES && row->start_line)
            first = row->start_line;
        if (next && file && first > next + CONTEXT_LINES + 1) {
            write_context(listing, file, next, next + CONTEXT_LINES);
            listing_write_row(listing, NULL, "%6s", "...");
        } else if (next) {
            first = next;
        }
        write_context(listing, file, first, row->line);
        if (row->line)
            listing_write_row(listing, &row->cost, "%6u  %s", row->line, text_of(file, row->line));
        else
            listing_write_row(listing, &row->cost, "%6s  (code with no line)", "-");
        next = row->line ? row->line + 1ULL : 0;
    }
    write_context(listing, file, next, next ? next + CONTEXT_LINES : 0);
}

bool lines_write(const struct listing *listing, struct source_folder *folder, GError **error)
{
    g_autoptr(GArray) rows = count_rows(listing->subject);
    const struct row *all = (const struct row *)rows->data;
    bool has_lines = false;
    for (guint i = 0; i < rows->len; i++)
        has_lines |= all[i].line != 0;
    if (!has_lines)
        return fail(error,
                    "the capture has no source lines for %s; build it with -g, give its debug file "
                    "with --debug-file, or use --asm",
                    listing->subject->name);

    listing_write_title(listing);
    for (guint first = 0, end = 0; first < rows->len; first = end) {
        while (end < rows->len && all[end].file == all[first].file)
            end++;
        write_file(listing, folder, all + first, all + end);
    }
    return true;
}
