/* Questions to a table that has been checked. */
#include "tables/table.h"

#include "tables/format.h"

struct table_reader {
    const struct table *table;
};

ALWAYS_INLINE const void *table_line(const struct table_reader *reader, uint32_t line)
{
    return reader->table + line;
}

#include "tables/lookup.h"

struct table_figures table_figures(const struct table *table)
{
    return (struct table_figures){
        .bytes = ((size_t)table->rules.line + table->rules.count) * TABLE_LINE_BYTES,
        .raw_rows = table->raw_rows,
        .rows = table->rows,
        .rules = table->rules.count,
        .functions = table->functions,
        .machine = table->machine,
    };
}

const struct table_segment *table_segments(const struct table *table, size_t *count)
{
    *count = table->segments.count;
    return table_part_items(table, table->segments);
}

const struct table_segment *segment_at_vaddr(const struct table_segment *segments, size_t count,
                                             uint64_t elf_vaddr)
{
    for (size_t i = 0; i < count; i++)
        if (elf_vaddr - segments[i].elf_vaddr < segments[i].size)
            return &segments[i];
    return NULL;
}

bool table_elf_vaddr(const struct table *table, uint32_t file_offset, uint64_t *elf_vaddr)
{
    const struct table_segment *segments = table_part_items(table, table->segments);
    for (size_t i = 0; i < table->segments.count; i++) {
        uint32_t distance = file_offset - segments[i].file_offset;
        if (distance < segments[i].size) {
            *elf_vaddr = segments[i].elf_vaddr + distance;
            return true;
        }
    }
    return false;
}

bool table_file_offset(const struct table *table, uint64_t elf_vaddr, uint32_t *file_offset)
{
    const struct table_segment *segment = segment_at_vaddr(table_part_items(table, table->segments),
                                                           table->segments.count, elf_vaddr);
    if (segment)
        *file_offset = segment->file_offset + (uint32_t)(elf_vaddr - segment->elf_vaddr);
    return segment != NULL;
}

struct unwind_rule table_rule(const struct table *table, uint32_t file_offset)
{
    struct unwind_rule rule = {0};
    table_lookup(&(struct table_reader){table}, file_offset, &rule);
    return rule;
}

bool table_has_unread(const struct table *table)
{
    for (uint32_t i = 0; i < table->rules.count; i++)
        if (table_rule_at(table, i)->kind == RULE_UNREAD)
            return true;
    return false;
}

bool table_function_start(const struct table *table, uint64_t elf_vaddr, uint64_t *start_vaddr)
{
    uint32_t offset, index;
    if (!table_file_offset(table, elf_vaddr, &offset))
        return false;
    enum rule_kind kind = table_rule(table, offset).kind;
    if (kind == RULE_NONE || kind == RULE_UNREAD ||
        !table_find_run(&(struct table_reader){table}, table, offset, &index))
        return false;

    const uint32_t *runs = table_part_items(table, table->runs);
    for (;; index--) {
        offset -= (offset - runs[index]) & RUN_OFFSET_MASK;
        if (index == 0 || (runs[index] & RUN_STARTS_FUNCTION))
            return table_elf_vaddr(table, offset + run_padding_bytes(runs[index]), start_vaddr);
    }
}

struct row_visit {
    table_row_visitor visit;
    void *context;
    /* Held back until its end is known, because it may go on in the next run. */
    struct table_row row;
};

static void visit_boundary(struct row_visit *state, struct table_row next)
{
    if (next.rule == state->row.rule && !next.starts_function)
        return;
    state->row.end_offset = next.start_offset;
    if (state->row.rule && state->row.rule->kind != RULE_NONE)
        state->visit(&state->row, state->context);
    state->row = next;
}

void table_visit_rows(const struct table *table, table_row_visitor visit, void *context)
{
    const uint32_t *runs = table_part_items(table, table->runs);
    struct row_visit state = {visit, context, {0}};
    uint32_t offset = table->code_offset;

    for (uint32_t i = 0; i < table->runs.count; i++) {
        offset += (runs[i] - offset) & RUN_OFFSET_MASK;
        const struct table_shape *shape = table_shape_at(table, runs[i] >> RUN_SHAPE_SHIFT);
        uint32_t padding = run_padding_bytes(runs[i]);
        if (padding)
            visit_boundary(&state, (struct table_row){offset, .rule = table_rule_at(table, 0)});
        uint64_t starts = (uint64_t)shape->starts << 1 | 1;
        for (uint32_t j = 0; j < SHAPE_ROWS && starts; j++, starts &= starts - 1)
            visit_boundary(&state, (struct table_row){
                                       .start_offset = offset + padding + __builtin_ctzll(starts),
                                       .starts_function = j == 0 && (runs[i] & RUN_STARTS_FUNCTION),
                                       .rule = table_rule_at(table, shape->rules[j]),
                                   });
    }
}
