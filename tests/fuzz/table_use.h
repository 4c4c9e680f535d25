/* What the fuzz targets of tables/ share. */
#pragma once

#include "tables/describe.h"
#include "tables/table.h"

#define MAX_ROWS_USED 2000

struct table_use {
    const struct table *table;
    /* The builder made it, so rows and lookups must agree. */
    bool is_genuine;
    GString *text;
    size_t rows;
};

static void use_row(const struct table_row *row, void *context)
{
    struct table_use *use = context;
    if (use->rows++ > MAX_ROWS_USED)
        return;
    struct unwind_rule first = table_rule(use->table, row->start_offset);
    struct unwind_rule last = table_rule(use->table, row->end_offset - 1);
    rule_describe(g_string_truncate(use->text, 0), &first, table_figures(use->table).machine);

    uint64_t elf_vaddr, start_vaddr;
    bool has_function = table_elf_vaddr(use->table, row->start_offset, &elf_vaddr) &&
                        table_function_start(use->table, elf_vaddr, &start_vaddr);
    if (!use->is_genuine)
        return;
    g_assert(memcmp(&first, row->rule, sizeof(first)) == 0);
    g_assert(memcmp(&last, row->rule, sizeof(last)) == 0);
    if (row->rule->kind == RULE_UNREAD)
        return;
    g_assert(has_function && start_vaddr <= elf_vaddr);
    g_assert(!row->starts_function || start_vaddr == elf_vaddr);
}

static inline void use_table(const struct table *table, bool is_genuine)
{
    g_autoptr(GString) text = g_string_new(NULL);
    table_visit_rows(table, use_row, &(struct table_use){table, is_genuine, text, 0});
}

/* Whatever the builder accepts must pass the check. */
static inline const struct table *checked_table(GBytes *bytes)
{
    const struct table *table =
        table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    g_assert(table);
    return table;
}
static inline void build_and_use_table(Elf *elf, Elf *debug_elf)
{
    XXH3_state_t *digest = XXH3_createState();
    XXH3_128bits_reset(digest);
    table_digest(elf, debug_elf, digest);
    XXH3_freeState(digest);

    g_autoptr(GBytes) bytes = table_build(elf, debug_elf, NULL);
    if (bytes)
        use_table(checked_table(bytes), true);
}
