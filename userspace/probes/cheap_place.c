#include "probes/cheap_place.h"

/* Hand-written functions jump into the middle of their neighbours, as mempcpy into memcpy. */
#define NEIGHBOURHOOD_BYTES 8192

/* The lowest of @elf_vaddr and @lowest that is past the entry. */
static uint64_t lower_inside(const struct body *body, uint64_t elf_vaddr, uint64_t lowest)
{
    return elf_vaddr > body->entry.elf_vaddr ? MIN(elf_vaddr, lowest) : lowest;
}

static uint64_t first_entered_nearby(struct code *code, const struct body *body)
{
    uint64_t entry = body->entry.elf_vaddr, lowest = UINT64_MAX;
    const struct image *image = &code->image;
    const struct table_segment *segment =
        segment_at_vaddr(image->segments, image->segment_count, entry);
    uint64_t at = entry - MIN(entry - segment->elf_vaddr, NEIGHBOURHOOD_BYTES);
    /* Decoding that starts inside an instruction soon falls into step, or stops. */
    while (at < entry + NEIGHBOURHOOD_BYTES) {
        uint64_t end = at < entry ? entry : entry + NEIGHBOURHOOD_BYTES;
        g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
        code_decode(code, (struct region){at, span_slice(image_bytes(image, at), 0, end - at)},
                    operations);
        for (guint i = 0; i < operations->len; i++) {
            const struct operation *operation = &g_array_index(operations, struct operation, i);
            lowest = lower_inside(body, operation->target_vaddr, lowest);
            at += operation->size;
        }
        at += at < end;
    }
    return lowest;
}

/* The first address past the entry that can be reached other than from the entry. */
static uint64_t first_entered(struct code *code, const struct body *body)
{
    uint64_t lowest = first_entered_nearby(code, body);
    for (guint i = 0; i < code->symbols->len; i++)
        lowest = lower_inside(body, code_symbol(code, i)->elf_vaddr, lowest);
    for (guint i = 0; i < body->operations->len; i++) {
        const struct operation *operation = operation_in(body, i);
        g_autoptr(GArray) destinations = destinations_of(code, body, operation);
        for (guint k = 0; k < destinations->len; k++)
            lowest = lower_inside(body, g_array_index(destinations, uint64_t, k), lowest);
        lowest = lower_inside(body, operation->named_vaddr, lowest); /* a label's address */
    }
    return lowest;
}

const struct operation *cheap_place(struct code *code, const struct body *body, struct needs needs,
                                    union probe_cookie *cookie)
{
    const struct convention *convention = code->convention;
    uint32_t fixed = needs.return_address ? convention->return_regs : 0;
    for (unsigned i = 1; i < needs.arguments; i++)
        fixed |= 1U << convention->argument_regs[i];
    uint32_t holders = 1U << convention->argument_regs[0];

    uint64_t entry = body->entry.elf_vaddr;
    const struct operation *spot = NULL, *next = operation_at(body, entry);
    for (; next && next->elf_vaddr - entry <= MAX_PAST_ENTRY_BYTES;
         next = operation_at(body, next->elf_vaddr + next->size)) {
        if (next->bears_probe &&
            (!spot || (next->is_emulated && next->elf_vaddr < first_entered(code, body)))) {
            spot = next;
            cookie->past_entry_bytes = (uint8_t)(next->elf_vaddr - entry) & MAX_PAST_ENTRY_BYTES;
            cookie->value_reg = holders ? (unsigned)__builtin_ctz(holders) & 31 : 0;
        }
        holders = next->copied_reg & holders ? holders | next->written_regs
                                             : holders & ~next->written_regs;
        bool goes_on = next->flow < (spot ? FLOW_SYSTEM_CALL : FLOW_CALL);
        if ((next->is_emulated && spot) || !goes_on || next->written_regs & fixed ||
            (needs.arguments && !holders))
            break;
    }
    return spot;
}
