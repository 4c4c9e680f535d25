/* The addresses that an entry covers: one pair, or a list in either of DWARF's two formats. */
#include "symbols/dwarf/unit.h"

struct range_reader {
    const struct unit *unit;
    range_visitor visit;
    void *context;
};

static void emit(const struct range_reader *reader, uint64_t start_vaddr, uint64_t end_vaddr)
{
    if (start_vaddr >= reader->unit->file->code_start && start_vaddr < end_vaddr)
        reader->visit(start_vaddr, end_vaddr, reader->context);
}

/* lld marks a discarded base as -1 or -2, from which offsets would wrap around into real code. */
static void emit_relative(const struct range_reader *reader, uint64_t base_vaddr, uint64_t start,
                          uint64_t end)
{
    if (base_vaddr < UINT64_MAX - 1)
        emit(reader, base_vaddr + start, base_vaddr + end);
}

static void read_ranges(const struct range_reader *reader, struct cursor list)
{
    unsigned size = reader->unit->encoding.address_size;
    uint64_t base_vaddr = reader->unit->base_vaddr;
    for (;;) {
        uint64_t start = cursor_sized(&list, size);
        uint64_t end = cursor_sized(&list, size);
        if (start == 0 && end == 0)
            return;
        if (start == (size == 8 ? UINT64_MAX : UINT32_MAX))
            base_vaddr = end ?: UINT64_MAX;
        else
            emit_relative(reader, base_vaddr, start, end);
    }
}

static uint64_t read_address(const struct unit *unit, struct cursor *list, bool indexed)
{
    return indexed ? unit_indexed_address(unit, cursor_uleb(list))
                   : cursor_sized(list, unit->encoding.address_size);
}

static void read_rnglist(const struct range_reader *reader, struct cursor list)
{
    const struct unit *unit = reader->unit;
    uint64_t base_vaddr = unit->base_vaddr;
    for (;;) {
        uint8_t kind = cursor_u8(&list);
        bool indexed = kind < DW_RLE_offset_pair;
        uint64_t start;
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base_vaddr = read_address(unit, &list, indexed) ?: UINT64_MAX;
            break;
        case DW_RLE_offset_pair:
            start = cursor_uleb(&list);
            emit_relative(reader, base_vaddr, start, cursor_uleb(&list));
            break;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            start = read_address(unit, &list, indexed);
            emit(reader, start, read_address(unit, &list, indexed));
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            start = read_address(unit, &list, indexed);
            emit(reader, start, start + cursor_uleb(&list));
            break;
        default:
            return;
        }
    }
}

static struct cursor find_list(const struct unit *unit, struct value value)
{
    if (value.form != DW_FORM_rnglistx)
        return cursor_at(unit->range_lists, value.number);
    uint64_t offset =
        span_element(unit->range_list_offsets, value.number, unit->encoding.offset_size);
    return cursor_at(unit->range_list_offsets, offset ?: UINT64_MAX);
}

void die_visit_ranges(const struct unit *unit, const struct die *die, range_visitor visit,
                      void *context)
{
    struct range_reader reader = {unit, visit, context};
    uint64_t start_vaddr, end_vaddr;
    if (die_has(die, SLOT_RANGES)) {
        struct cursor list = find_list(unit, die->values[SLOT_RANGES]);
        if (unit->encoding.version >= 5)
            read_rnglist(&reader, list);
        else
            read_ranges(&reader, list);
    } else if (die_has(die, SLOT_LOW_PC) && die_has(die, SLOT_HIGH_PC) &&
               unit_address(unit, die->values[SLOT_LOW_PC], &start_vaddr)) {
        if (!unit_address(unit, die->values[SLOT_HIGH_PC], &end_vaddr))
            end_vaddr = start_vaddr + die->values[SLOT_HIGH_PC].number;
        emit(&reader, start_vaddr, end_vaddr);
    }
}
