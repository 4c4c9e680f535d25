#define XXH_INLINE_ALL /* for item_set.h */
#include "tables/builder/rows.h"

#include "tables/format.h"

static struct row_function *function_at(const struct row_set *rows, uint32_t index)
{
    return &g_array_index(rows->functions, struct row_function, index);
}

void rows_init(struct row_set *rows, const struct image *image, const struct arch *arch)
{
    *rows = (struct row_set){
        .image = image,
        .arch = arch,
        .watched = g_array_new(false, false, sizeof(struct region)),
        .functions = g_array_new(false, false, sizeof(struct row_function)),
    };
    item_set_intern(&rows->rules, &(struct unwind_rule){.kind = RULE_NONE},
                    sizeof(struct unwind_rule));
}

void rows_clear(struct row_set *rows)
{
    item_set_clear(&rows->rules);
    g_free(rows->rows);
    g_array_unref(rows->functions);
    g_array_unref(rows->watched);
}

/* The index of the first settled function that ends after @file_offset. */
static uint32_t first_ending_after(const struct row_set *rows, uint32_t file_offset)
{
    uint32_t low = 0, high = rows->settled_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (function_at(rows, middle)->end_offset > file_offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* How many bytes of code lie from @elf_vaddr on, and where in the file. */
static uint32_t code_from(const struct row_set *rows, uint64_t elf_vaddr, uint32_t *file_offset)
{
    const struct table_segment *segment =
        segment_at_vaddr(rows->image->segments, rows->image->segment_count, elf_vaddr);
    if (!segment)
        return 0;
    uint32_t distance = elf_vaddr - segment->elf_vaddr;
    *file_offset = segment->file_offset + distance;
    return segment->size - distance;
}

ALWAYS_INLINE void append_row(struct row_set *rows, struct row row)
{
    if (rows->row_count == rows->row_capacity) {
        if (rows->row_capacity == ROWS_MAX) {
            rows->excess = ROWS_EXCESS;
            return;
        }
        rows->row_capacity = MAX(rows->row_capacity * 2, 1024);
        rows->rows = g_renew(struct row, rows->rows, rows->row_capacity);
    }
    rows->rows[rows->row_count++] = row;
    rows->current->row_count++;
}

bool rows_begin_function(struct row_set *rows, uint64_t start_vaddr, uint64_t size)
{
    uint32_t start = 0;
    uint32_t available = code_from(rows, start_vaddr, &start);
    if (rows->functions->len == ROWS_MAX_FUNCTIONS)
        rows->excess = "16 million functions";
    if (available == 0 || size == 0 || rows->excess)
        return false;

    struct row_function function = {start, start + MIN(size, available), rows->row_count, 0};
    uint32_t next = first_ending_after(rows, start);
    if (next < rows->settled_count && function_at(rows, next)->start_offset < function.end_offset)
        return false;

    g_array_append_val(rows->functions, function);
    rows->current = function_at(rows, rows->functions->len - 1);
    rows->current_vaddr = start_vaddr;
    append_row(rows, (struct row){start, 0});
    return !rows->excess;
}

void rows_add(struct row_set *rows, uint64_t elf_vaddr, const struct unwind_rule *rule)
{
    struct row_function *function = rows->current;
    uint64_t distance = elf_vaddr - rows->current_vaddr;
    if (distance >= function->end_offset - function->start_offset || rows->excess)
        return;

    /* glibc's _start says that it has no caller only after its first instruction, a landing pad. */
    if (rule->kind == RULE_OUTERMOST && elf_vaddr == rows->image->entry_vaddr + LANDING_PAD_BYTES &&
        distance == LANDING_PAD_BYTES)
        distance = 0;
    if ((rule->kind == RULE_OUTERMOST && distance == 0) ||
        (distance == LANDING_PAD_BYTES && rows->arch &&
         rule_saves_above_cfa(rule, rows->arch->slot_regs[SLOT_SP])))
        rows_watch_function(rows);
    struct row row = {function->start_offset + distance,
                      item_set_intern(&rows->rules, rule, sizeof(*rule))};
    if (row.rule >= TABLE_MAX_RULES)
        rows->excess = "65,536 distinct unwind rules";
    if (row.file_offset < rows->rows[rows->row_count - 1].file_offset)
        return;
    if (row.file_offset == rows->rows[rows->row_count - 1].file_offset) {
        rows->row_count--;
        function->row_count--;
    }
    if (function->row_count == 0 || rows->rows[rows->row_count - 1].rule != row.rule)
        append_row(rows, row);
}

/* Of two functions with one start, the later is first, so the earlier is the one that is kept. */
static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct row_function *left = left_pointer, *right = right_pointer;
    if (left->start_offset != right->start_offset)
        return left->start_offset < right->start_offset ? -1 : 1;
    return left->first_row > right->first_row ? -1 : 1;
}

/* Most functions come in order, so only the strays are sorted, and then merged with the rest. */
static void sort_functions(struct row_set *rows)
{
    g_autoptr(GArray) strays = g_array_new(false, false, sizeof(struct row_function));
    uint32_t kept = MAX(rows->settled_count, 1);
    for (uint32_t i = kept; i < rows->functions->len; i++) {
        if (compare_functions(function_at(rows, kept - 1), function_at(rows, i)) < 0)
            *function_at(rows, kept++) = *function_at(rows, i);
        else
            g_array_append_vals(strays, function_at(rows, i), 1);
    }
    g_array_sort(strays, compare_functions);

    for (uint32_t left = strays->len; left > 0;) {
        const struct row_function *stray = &g_array_index(strays, struct row_function, left - 1);
        struct row_function *last = function_at(rows, kept + left - 1);
        if (kept > 0 && compare_functions(function_at(rows, kept - 1), stray) > 0) {
            *last = *function_at(rows, --kept);
        } else {
            *last = *stray;
            left--;
        }
    }
}

void rows_end_source(struct row_set *rows)
{
    uint32_t count = rows->functions->len, kept = 0;
    if (count == rows->settled_count)
        return;

    sort_functions(rows);
    for (uint32_t i = 0; i < count; i++) {
        struct row_function function = *function_at(rows, i);
        if (i + 1 < count)
            function.end_offset = MIN(function.end_offset, function_at(rows, i + 1)->start_offset);
        if (function.end_offset > function.start_offset)
            *function_at(rows, kept++) = function;
    }
    g_array_set_size(rows->functions, kept);
    rows->settled_count = kept;
    rows->current = NULL;
}

const struct unwind_rule *rows_rule_at(const struct row_set *rows, uint64_t elf_vaddr)
{
    const struct unwind_rule *rules = (const struct unwind_rule *)rows->rules.items;
    uint32_t file_offset;
    if (!code_from(rows, elf_vaddr, &file_offset))
        return &rules[0];
    uint32_t index = first_ending_after(rows, file_offset);
    if (index == rows->settled_count || function_at(rows, index)->start_offset > file_offset)
        return &rules[0];

    const struct row *row = &rows->rows[function_at(rows, index)->first_row];
    for (uint32_t count = function_at(rows, index)->row_count; count > 1; count -= count / 2)
        if (row[count / 2].file_offset <= file_offset)
            row += count / 2;
    return &rules[row->rule];
}

static void append_gaps(GArray *gaps, const struct row_set *rows, struct region code,
                        size_t min_size)
{
    uint32_t start = 0;
    code_from(rows, code.elf_vaddr, &start);
    uint32_t end = start + code.span.size;

    for (uint32_t offset = start, i = first_ending_after(rows, start); offset < end; i++) {
        const struct row_function *next = i < rows->settled_count ? function_at(rows, i) : NULL;
        uint32_t gap_end = next ? MIN(next->start_offset, end) : end;
        if (gap_end > offset && gap_end - offset >= min_size) {
            struct region gap = {code.elf_vaddr + (offset - start),
                                 span_slice(rows->image->file, offset, gap_end - offset)};
            g_array_append_val(gaps, gap);
        }
        offset = next ? next->end_offset : end;
    }
}

GArray *rows_gaps(const struct row_set *rows, size_t min_size)
{
    const struct image *image = rows->image;
    GArray *gaps = g_array_new(false, false, sizeof(struct region));

    for (unsigned i = 0; rows->scope && i < rows->scope->len; i++)
        append_gaps(gaps, rows, g_array_index(rows->scope, struct region, i), min_size);
    if (rows->scope)
        return gaps;

    /* Sections tell code from the constants that share its segment. */
    for (struct image_section section = {0}; image_next_code_section(image, &section);)
        append_gaps(gaps, rows, section.region, min_size);
    for (size_t i = 0; !image->has_sections && i < image->segment_count; i++)
        append_gaps(gaps, rows, image_segment_region(image, i), min_size);
    return gaps;
}

void rows_watch_function(struct row_set *rows)
{
    GArray *watched = rows->watched;
    const struct row_function *function = rows->current;
    struct region code = {rows->current_vaddr,
                          span_slice(rows->image->file, function->start_offset,
                                     function->end_offset - function->start_offset)};
    bool is_listed =
        watched->len &&
        g_array_index(watched, struct region, watched->len - 1).elf_vaddr == code.elf_vaddr;
    if (!is_listed && watched->len < ROWS_MAX_WATCHED)
        g_array_append_val(watched, code);
}

/* The function gets a new list of rows: its old ones, split where the range starts and ends. */
void rows_add_flag(struct row_set *rows, uint64_t start_vaddr, uint64_t end_vaddr,
                   enum rule_flag flag)
{
    uint32_t start = 0;
    uint32_t index =
        code_from(rows, start_vaddr, &start) ? first_ending_after(rows, start) : UINT32_MAX;
    if (index >= rows->settled_count)
        return;
    struct row_function *function = function_at(rows, index), old = *function;
    if (old.start_offset > start || old.row_count > ROWS_MAX_FLAGGED)
        return;

    uint32_t end = start + (end_vaddr - start_vaddr);
    uint64_t bias = start_vaddr - start;
    *function = (struct row_function){old.start_offset, old.end_offset, rows->row_count, 0};
    rows->current = function;
    rows->current_vaddr = bias + old.start_offset;
    append_row(rows, (struct row){old.start_offset, 0});
    for (uint32_t i = 0; i < old.row_count; i++) {
        struct row row = rows->rows[old.first_row + i];
        uint32_t row_end =
            i + 1 < old.row_count ? rows->rows[old.first_row + i + 1].file_offset : old.end_offset;
        struct unwind_rule rule = ((const struct unwind_rule *)rows->rules.items)[row.rule],
                           flagged = rule;
        flagged.flags |= rule.kind == RULE_OFFSET ? flag : 0;
        rows_add(rows, bias + row.file_offset, &rule);
        if (start < row_end && end > row.file_offset)
            rows_add(rows, bias + MAX(start, row.file_offset), &flagged);
        if (end > row.file_offset && end < row_end)
            rows_add(rows, bias + end, &rule);
    }
}
