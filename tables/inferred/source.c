/* Rows for the code that no other source describes, from its instructions. */
#include "tables/builder/sources.h"
#include "tables/format.h"
#include "tables/inferred/flow.h"

/* Of one binary, when its table is built. Most of a larger amount never runs. */
#define MAX_INFERRED_BYTES (4U << 20)
/* Of such a binary, only gaps like the crt files' are inferred in advance. */
#define SHORT_GAP_BYTES 1024

static void add_function(struct row_set *rows, uint64_t piece_vaddr, const struct flow_node *first,
                         const struct flow_node *end)
{
    uint32_t size = end[-1].offset + end[-1].instruction.size - first->offset;
    if (!rows_begin_function(rows, piece_vaddr + first->offset, size))
        return;
    const struct frame_state *last = NULL;
    for (const struct flow_node *node = first; node < end; node++) {
        if (!node->origin || (last && frame_state_equals(&node->state, last)))
            continue;
        last = &node->state;
        struct unwind_rule rule = {.kind = RULE_UNSUPPORTED, .flags = RULE_GUESSED};
        /* Data among the code must not use up the table's rules. */
        if (rows->rules.count < TABLE_MAX_RULES / 2)
            rule = frame_state_rule(&node->state, rows->arch);
        rows_add(rows, piece_vaddr + node->offset, &rule);
    }
}

/* A function lasts until the next, less the padding between them. */
static void add_piece(struct row_set *rows, const struct piece *piece)
{
    uint64_t piece_vaddr = piece->code.elf_vaddr;
    const struct flow_node *first = NULL, *end = NULL;
    for (const struct flow_node *node = piece->nodes; node < piece->nodes + piece->count; node++) {
        if (!node->origin)
            continue;
        if (first && node->starts_function)
            add_function(rows, piece_vaddr, first, end);
        if (!first || node->starts_function)
            first = node;
        end = node + 1;
    }
    if (first)
        add_function(rows, piece_vaddr, first, end);
}

void add_unread(struct row_set *rows, struct region code)
{
    if (rows_begin_function(rows, code.elf_vaddr, code.span.size))
        rows_add(rows, code.elf_vaddr, &(struct unwind_rule){.kind = RULE_UNREAD});
}

void source_unread(struct row_set *rows)
{
    g_autoptr(GArray) gaps = rows_gaps(rows, 1);
    for (unsigned i = 0; i < gaps->len; i++)
        add_unread(rows, g_array_index(gaps, struct region, i));
}

static void infer_gap(struct row_set *rows, struct piece *piece, struct region gap)
{
    while (gap.span.size) {
        (rows->scope ? piece_decode_whole : piece_decode)(piece, rows->arch, gap);
        flow_analyze(piece, rows);
        add_piece(rows, piece);
        size_t size = piece->code.span.size;
        gap = (struct region){gap.elf_vaddr + size, span_from(gap.span, size)};
    }
}

/* The size of @code up to the end of its first call or jump, or 0. */
static size_t straight_bytes(const struct arch *arch, struct span code)
{
    for (size_t size = 0; size < code.size;) {
        struct instruction next = arch->decode(span_from(code, size));
        size += next.size;
        if (next.flow == FLOW_CALL || !instruction_goes_on(&next))
            return size;
    }
    return 0;
}

/* Every stack of the main thread ends at the entry point, also those that do not wait for rules. */
static void infer_only_entry(struct row_set *rows, struct piece *piece, struct region gap)
{
    uint64_t distance = MIN(rows->image->entry_vaddr - gap.elf_vaddr, gap.span.size);
    size_t size = straight_bytes(rows->arch, span_slice(gap.span, distance, ENTRY_BYTES));
    size_t start = size ? distance : 0, end = start + size;
    add_unread(rows, (struct region){gap.elf_vaddr, span_slice(gap.span, 0, start)});
    infer_gap(rows, piece,
              (struct region){gap.elf_vaddr + start, span_slice(gap.span, start, size)});
    add_unread(rows, (struct region){gap.elf_vaddr + end, span_from(gap.span, end)});
}

static GArray *list_gaps(const struct row_set *rows, bool with_padding, size_t *total_bytes)
{
    GArray *gaps = rows_gaps(rows, 1);
    unsigned kept = 0;
    for (unsigned i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (with_padding || !gap_could_be_padding(gap)) {
            g_array_index(gaps, struct region, kept++) = gap;
            *total_bytes += gap.span.size;
        }
    }
    return g_array_set_size(gaps, kept);
}

void source_inferred(struct row_set *rows, bool reads_every_gap)
{
    size_t total_bytes = 0;
    g_autoptr(GArray) gaps = list_gaps(rows, reads_every_gap, &total_bytes);
    __attribute__((cleanup(piece_clear))) struct piece piece = {0};
    size_t budget = MAX_INFERRED_BYTES;
    bool is_too_much = total_bytes > budget && !rows->scope;
    for (unsigned i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (is_too_much && gap.span.size > MIN(budget, SHORT_GAP_BYTES)) {
            infer_only_entry(rows, &piece, gap);
            continue;
        }
        budget -= gap.span.size;
        infer_gap(rows, &piece, gap);
    }
}
