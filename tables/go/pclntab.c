#include "tables/go/pclntab.h"

/* An entry of the index at the start of table->functions: entry offset, record offset. */
#define INDEX_ENTRY_BYTES 8
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
/* Generic instances have long names. The bound keeps a walk over all names linear. */
#define MAX_NAME_BYTES 65536

static const char *string_at(struct span strings, uint64_t offset)
{
    struct span rest = span_slice(strings, offset, MAX_NAME_BYTES);
    return rest.size && memchr(rest.bytes, '\0', rest.size) ? (const char *)rest.bytes : "";
}

static uint64_t entry_vaddr(const struct go_pclntab *table, uint64_t index)
{
    return table->text_vaddr + span_uint(table->functions, index * INDEX_ENTRY_BYTES, 4);
}

bool go_function_at(const struct go_pclntab *table, uint32_t index, struct go_function *function)
{
    *function = (struct go_function){.start_vaddr = entry_vaddr(table, index),
                                     .end_vaddr = entry_vaddr(table, index + 1ULL)};
    struct cursor record = cursor_at(
        table->functions, span_uint(table->functions, (uint64_t)index * INDEX_ENTRY_BYTES + 4, 4));

    cursor_u32(&record); /* the entry offset again */
    function->name = string_at(table->names, cursor_u32(&record));
    cursor_span(&record, 8); /* argument bytes, deferreturn */
    function->depth_table = cursor_u32(&record);
    function->file_table = cursor_u32(&record);
    function->line_table = cursor_u32(&record);
    uint64_t pcdata_count = cursor_u32(&record);
    function->unit = cursor_u32(&record);
    function->start_line = table->since_1_20 ? (int32_t)cursor_u32(&record) : 0;
    cursor_u8(&record); /* funcID, whose values change between releases */
    function->flags = cursor_u8(&record);
    cursor_u8(&record);
    uint64_t funcdata_count = cursor_u8(&record);

    function->inline_table =
        span_uint(cursor_span(&record, 4 * pcdata_count), 4UL * PCDATA_INLINE_INDEX, 4);
    struct span funcdata = cursor_span(&record, 4 * funcdata_count);
    if (funcdata_count > FUNCDATA_INLINE_TREE)
        function->inline_tree =
            span_from(table->funcdata, span_uint(funcdata, 4UL * FUNCDATA_INLINE_TREE, 4));
    return !record.failed && index < table->function_count &&
           function->start_vaddr < function->end_vaddr;
}

bool go_function_find(const struct go_pclntab *table, uint64_t elf_vaddr,
                      struct go_function *function)
{
    uint32_t index = 0;
    for (uint32_t count = table->function_count; count > 1; count -= count / 2)
        if (entry_vaddr(table, index + count / 2) <= elf_vaddr)
            index += count / 2;
    return go_function_at(table, index, function) && function->start_vaddr <= elf_vaddr &&
           elf_vaddr < function->end_vaddr;
}

struct go_values go_values_begin(const struct go_pclntab *table, const struct go_function *function,
                                 uint32_t pc_table)
{
    return (struct go_values){
        .start_vaddr = function->start_vaddr,
        .end_vaddr = function->start_vaddr,
        .value = -1,
        .cursor = cursor_over(pc_table ? span_from(table->pc_tables, pc_table) : (struct span){0}),
        .limit_vaddr = function->end_vaddr,
        .pc_quantum = table->pc_quantum,
    };
}

/* Pairs of varints: the change of value, in zigzag form, and a length. No change ends the table. */
bool go_values_next(struct go_values *values)
{
    bool is_first = values->start_vaddr == values->end_vaddr;
    uint32_t change = cursor_uleb(&values->cursor);
    if (change == 0 && !is_first)
        return false;
    uint64_t length = (uint64_t)(uint32_t)cursor_uleb(&values->cursor) * values->pc_quantum;
    if (length == 0 || values->end_vaddr == values->limit_vaddr)
        return false;

    values->value = (int32_t)((uint32_t)values->value + ((change >> 1) ^ -(change & 1)));
    values->start_vaddr = values->end_vaddr;
    values->end_vaddr += MIN(length, values->limit_vaddr - values->end_vaddr);
    return true;
}

int32_t go_value_at(const struct go_pclntab *table, const struct go_function *function,
                    uint32_t pc_table, uint64_t elf_vaddr)
{
    for (struct go_values values = go_values_begin(table, function, pc_table);
         go_values_next(&values);)
        if (elf_vaddr < values.end_vaddr)
            return values.value;
    return -1;
}

const char *go_file_name(const struct go_pclntab *table, const struct go_function *function,
                         int32_t file)
{
    struct cursor entry = cursor_at(table->units, 4 * ((uint64_t)function->unit + (uint32_t)file));
    uint32_t offset = cursor_u32(&entry);
    return file < 0 || entry.failed ? "" : string_at(table->files, offset);
}

bool go_inlined_call(const struct go_pclntab *table, const struct go_function *function,
                     int32_t index, struct go_inlined_call *call)
{
    uint64_t record_size = table->since_1_20 ? 16 : 20;
    struct cursor record = cursor_at(function->inline_tree, (uint32_t)index * record_size);
    cursor_span(&record, table->since_1_20 ? 4 : 12);
    call->name = string_at(table->names, cursor_u32(&record));
    call->caller_vaddr = function->start_vaddr + cursor_u32(&record);
    call->start_line = table->since_1_20 ? (int32_t)cursor_u32(&record) : 0;
    return index >= 0 && !record.failed;
}
