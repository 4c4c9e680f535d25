/* A table with rules for more of its unread code: its own rows are the first source. */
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

static int compare_regions(const void *left, const void *right)
{
    const struct region *a = left, *b = right;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

static GArray *new_regions(void)
{
    return g_array_new(false, false, sizeof(struct region));
}

static void add_fdes_at(struct row_set *rows, GArray *addresses)
{
    g_array_sort(addresses, compare_regions);
    source_indexed_fdes(rows, addresses);
    rows_end_source(rows);
}

static void add_wanted(struct row_set *rows, const GArray *unread, GArray *addresses)
{
    add_fdes_at(rows, addresses);
    rows->scope = unread;
    g_autoptr(GArray) left = rows_gaps(rows, 1);
    /* Segments may lie in another order in the file. */
    g_array_sort(left, compare_regions);
    g_autoptr(GArray) wanted = new_regions();
    g_autoptr(GArray) rest = new_regions();
    g_autoptr(GArray) exits = new_regions();
    part_unread(rows, left, addresses, &(struct unread_parts){wanted, rest, exits});
    /* Inference goes by the rules of the code that a function jumps to. */
    add_fdes_at(rows, exits);
    rows->scope = rest;
    source_unread(rows);
    rows_end_source(rows);
    rows->scope = wanted;
    add_sources_of_gaps(rows, true);
    rows->scope = NULL;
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
    g_autoptr(GArray) unread = new_regions();
    struct copy copy = {&rows, table, function, unread};
    table_visit_rows(table, copy_row, &copy);
    copy_function(&copy);
    rows_end_source(&rows);
    rows.raw_rows = table->raw_rows;
    /* Their hazards are marked already. */
    g_array_set_size(rows.watched, 0);

    g_autoptr(GArray) addresses = new_regions();
    for (size_t i = 0; i < count; i++) {
        struct region address = {.span.size = 1};
        if (table_elf_vaddr(table, file_offsets[i], &address.elf_vaddr))
            g_array_append_val(addresses, address);
    }
    add_wanted(&rows, unread, addresses);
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
