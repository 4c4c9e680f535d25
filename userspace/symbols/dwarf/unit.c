#include "symbols/dwarf/unit.h"

void unit_read_die(const struct unit *unit, const struct abbrev *abbrev, struct cursor *cursor,
                   struct die *die)
{
    const struct attribute *attribute = unit->abbrevs->attributes + abbrev->first_attribute;
    die->slots = abbrev->slots;
    for (unsigned left = abbrev->attribute_count; left > 0; left--, attribute++) {
        struct value *value = &die->values[attribute->slot];
        if (attribute->size == SIZE_VARIES) {
            *value = form_read(cursor, attribute->form, unit->encoding);
        } else {
            value->form = attribute->form;
            value->number = attribute->implicit_value | cursor_sized(cursor, attribute->size);
        }
    }
}

void unit_skip_die(const struct unit *unit, const struct abbrev *abbrev, struct cursor *cursor)
{
    if (abbrev->size != SIZE_VARIES) {
        cursor_skip(cursor, abbrev->size);
        return;
    }
    const struct attribute *attribute = unit->abbrevs->attributes + abbrev->first_attribute;
    for (unsigned left = abbrev->attribute_count; left > 0; left--, attribute++)
        if (attribute->size == SIZE_VARIES)
            form_read(cursor, attribute->form, unit->encoding);
        else
            cursor_skip(cursor, attribute->size);
}

static const char *string_at(const struct dwarf_file *file, enum dwarf_section section,
                             uint64_t offset)
{
    if (!file)
        return "";
    /* If the section ends with a zero then so does every string, and none need be scanned. */
    struct span rest = span_from(file->sections[section], offset);
    return rest.size && rest.bytes[rest.size - 1] == '\0' ? (const char *)rest.bytes : "";
}

const char *unit_string(const struct unit *unit, struct value value)
{
    switch (value.form) {
    case DW_FORM_string:
        return value.text;
    case DW_FORM_strp:
        return string_at(unit->file, DWARF_STR, value.number);
    case DW_FORM_line_strp:
        return string_at(unit->file, DWARF_LINE_STR, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_at(unit->file->supplement, DWARF_STR, value.number);
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        if (value.number >= unit->string_offsets.size / unit->encoding.offset_size)
            return "";
        return string_at(
            unit->file, DWARF_STR,
            span_element(unit->string_offsets, value.number, unit->encoding.offset_size));
    default:
        return "";
    }
}

const char *die_string(const struct unit *unit, const struct die *die, enum slot slot)
{
    return die_has(die, slot) ? unit_string(unit, die->values[slot]) : "";
}

uint64_t unit_indexed_address(const struct unit *unit, uint64_t index)
{
    return span_element(unit->addresses, index, unit->encoding.address_size);
}

bool unit_address(const struct unit *unit, struct value value, uint64_t *elf_vaddr)
{
    switch (value.form) {
    case DW_FORM_addr:
        *elf_vaddr = value.number;
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        *elf_vaddr = unit_indexed_address(unit, value.number);
        return true;
    default:
        return false;
    }
}

/* Leaves unit->children at the root entry. */
static bool read_header(struct unit *unit, uint64_t *abbrev_offset)
{
    struct encoding *encoding = &unit->encoding;
    struct cursor rest = cursor_over(unit->bytes);
    struct cursor body = cursor_block(&rest, &encoding->offset_size);
    unit->bytes.size -= cursor_left(&rest);
    uint64_t version = cursor_uint(&body, 2);
    encoding->version = (uint8_t)version;
    uint8_t type = version >= 5 ? cursor_u8(&body) : DW_UT_compile;
    if (version >= 5)
        encoding->address_size = cursor_u8(&body);
    *abbrev_offset = cursor_uint(&body, encoding->offset_size);
    if (version < 5)
        encoding->address_size = cursor_u8(&body);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->dwo_id = cursor_u64(&body);
    unit->children = cursor_rest(&body);
    return version >= 2 && version <= 5 && type != DW_UT_type && type != DW_UT_split_type &&
           (encoding->address_size == 4 || encoding->address_size == 8);
}

/* A split unit states no bases: its tables start right after their headers. */
static void find_tables(struct unit *unit)
{
    const struct span *sections = unit->file->sections;
    const struct die *root = &unit->root;
    bool modern = unit->encoding.version >= 5;
    uint64_t length_size = unit->encoding.offset_size == 8 ? 12 : 4;
    uint64_t strings_base = die_number(root, SLOT_STR_OFFSETS_BASE);
    uint64_t lists_base = die_number(root, SLOT_RNGLISTS_BASE);

    unit->addresses = span_from(sections[DWARF_ADDR], die_number(root, SLOT_ADDR_BASE));
    unit->string_offsets =
        span_from(sections[DWARF_STR_OFFSETS], modern ? strings_base ?: length_size + 4 : 0);
    unit->range_lists = sections[modern ? DWARF_RNGLISTS : DWARF_RANGES];
    unit->range_list_offsets = span_from(unit->range_lists, lists_base ?: length_size + 8);
}

bool unit_open(struct unit *unit, const struct dwarf_file *file, uint64_t offset,
               struct abbrev_cache *cache)
{
    *unit = (struct unit){.file = file, .bytes = span_from(file->sections[DWARF_INFO], offset)};
    uint64_t abbrev_offset;
    if (!read_header(unit, &abbrev_offset))
        return false;
    unit->abbrevs = abbrev_table_get(cache, span_from(file->sections[DWARF_ABBREV], abbrev_offset),
                                     unit->encoding);
    struct cursor cursor = cursor_over(unit->children);
    const struct abbrev *abbrev = unit_read_code(unit, &cursor);
    if (!abbrev) {
        unit_clear(unit);
        return false;
    }
    unit_read_die(unit, abbrev, &cursor, &unit->root);
    unit->children = cursor_rest(&cursor);
    find_tables(unit);
    unit->dwo_id = unit->dwo_id ?: die_number(&unit->root, SLOT_GNU_DWO_ID);
    if (die_has(&unit->root, SLOT_LOW_PC))
        unit_address(unit, unit->root.values[SLOT_LOW_PC], &unit->base_vaddr);
    return true;
}

void unit_clear(struct unit *unit)
{
    g_clear_pointer(&unit->abbrevs, abbrev_table_unref);
}

uint64_t unit_next_offset(const struct dwarf_file *file, uint64_t offset)
{
    struct cursor rest = cursor_at(file->sections[DWARF_INFO], offset);
    uint8_t offset_size;
    struct cursor body = cursor_block(&rest, &offset_size);
    return cursor_left(&body) && cursor_left(&rest)
               ? file->sections[DWARF_INFO].size - cursor_left(&rest)
               : 0;
}
