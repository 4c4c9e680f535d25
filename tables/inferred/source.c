/* Rows for the code that no other source describes, from its instructions. */
#include "tables/builder/sources.h"
#include "tables/format.h"
#include "tables/inferred/flow.h"

/* Of one binary. A gap that does not fit is left to the walker, which tries the frame pointer. */
#define MAX_INFERRED_BYTES (4U << 20)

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

void source_inferred(struct row_set *rows, bool reads_every_gap)
{
    g_autoptr(GArray) gaps = rows_gaps(rows, 1);
    __attribute__((cleanup(piece_clear))) struct piece piece = {0};
    size_t budget = MAX_INFERRED_BYTES;
    for (unsigned i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (gap.span.size > budget || (!reads_every_gap && gap_could_be_padding(gap)))
            continue;
        budget -= gap.span.size;
        while (gap.span.size) {
            piece_decode(&piece, rows->arch, gap);
            flow_analyze(&piece, rows);
            add_piece(rows, &piece);
            size_t size = piece.code.span.size;
            gap = (struct region){gap.elf_vaddr + size, span_from(gap.span, size)};
        }
    }
}
