/* A table with more of its unread code inferred: its own rows are the first source. */
#include "tables/builder/encode.h"
#include "tables/builder/sources.h"
#include "tables/error.h"
#include "tables/format.h"

struct copy {
    struct row_set *rows;
    const struct table *table;
    GArray *function; /* struct table_row: those seen so far of one function */
    GArray *unread;   /* struct region */
};

/* A function's size must be known before its first row is added. */
static void copy_function(struct copy *copy)
{
    if (copy->function->len == 0)
        return;
    const struct table_row *first = &g_array_index(copy->function, struct table_row, 0);
    const struct table_row *end = first + copy->function->len;
    uint32_t size = end[-1].end_offset - first->start_offset;
    uint64_t start_vaddr = 0;
    bool is_code = table_elf_vaddr(copy->table, first->start_offset, &start_vaddr);
    if (is_code && first->rule->kind == RULE_UNREAD) {
        struct region code = {start_vaddr,
                              span_slice(copy->rows->image->file, first->start_offset, size)};
        if (code.span.size == size)
            g_array_append_val(copy->unread, code);
    } else if (is_code && rows_begin_function(copy->rows, start_vaddr, size)) {
        uint64_t bias = start_vaddr - first->start_offset;
        for (const struct table_row *row = first; row < end; row++) {
            rows_add(copy->rows, bias + row->start_offset, row->rule);
            if (row + 1 < end && row[1].start_offset > row->end_offset)
                rows_add(copy->rows, bias + row->end_offset, table_rule_at(copy->table, 0));
        }
    }
    g_array_set_size(copy->function, 0);
}

static void copy_row(const struct table_row *row, void *context)
{
    struct copy *copy = context;
    if (row->starts_function)
        copy_function(copy);
    g_array_append_vals(copy->function, row, 1);
    if (row->rule->kind == RULE_UNREAD)
        copy_function(copy);
}

static int compare_offsets(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

GBytes *table_extend_image(const struct table *table, const struct image *image,
                           const uint32_t *file_offsets, size_t count, GError **error)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    if (!rows.arch) {
        g_set_error(error, TABLE_ERROR, 0, "its instructions cannot be decoded");
        return NULL;
    }
    g_autoptr(GArray) function = g_array_new(false, false, sizeof(struct table_row));
    g_autoptr(GArray) unread = g_array_new(false, false, sizeof(struct region));
    struct copy copy = {&rows, table, function, unread};
    table_visit_rows(table, copy_row, &copy);
    copy_function(&copy);
    rows_end_source(&rows);
    rows.raw_rows = table->raw_rows;
    /* Their hazards are marked already. */
    g_array_set_size(rows.watched, 0);

    g_autofree uint32_t *sorted = g_memdup2(file_offsets, count * sizeof(*file_offsets));
    if (count)
        qsort(sorted, count, sizeof(*sorted), compare_offsets);
    g_autoptr(GArray) wanted = source_unwanted(&rows, unread, sorted, count);
    rows_end_source(&rows);
    rows.scope = wanted;
    add_sources_of_gaps(&rows, true);
    return encode_unless_excess(&rows, error);
}

GBytes *table_extend(const struct table *table, Elf *elf, const uint32_t *file_offsets,
                     size_t count, GError **error)
{
    struct image image;
    return image_open(&image, elf, error)
               ? table_extend_image(table, &image, file_offsets, count, error)
               : NULL;
}

GBytes *table_abandon_unread(const struct table *table)
{
    size_t size = table_figures(table).bytes;
    struct table *copy = g_memdup2(table, size);
    for (uint32_t i = 0; i < copy->rules.count; i++)
        if (table_rule_at(copy, i)->kind == RULE_UNREAD)
            ((struct unwind_rule *)table_rule_at(copy, i))->kind = RULE_NONE;
    return g_bytes_new_take(copy, size);
}
