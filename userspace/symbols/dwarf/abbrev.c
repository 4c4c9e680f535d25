#include "symbols/dwarf/abbrev.h"

#include <stdlib.h>

#define CACHE_BYTES (4 << 20)
#define MAX_ATTRIBUTES 256        /* in one entry */
#define MAX_TABLE_BYTES (1 << 20) /* as encoded */

uint8_t form_size(uint16_t form, struct encoding encoding)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_addr:
        return encoding.address_size;
    case DW_FORM_ref_addr:
        return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return encoding.offset_size;
    default:
        return SIZE_VARIES;
    }
}

struct value form_read(struct cursor *cursor, uint16_t form, struct encoding encoding)
{
    struct value value = {.form = form == DW_FORM_indirect ? (uint16_t)cursor_uleb(cursor) : form};
    switch (value.form) {
    case DW_FORM_string:
        value.text = cursor_string(cursor);
        break;
    case DW_FORM_sdata:
        value.number = (uint64_t)cursor_sleb(cursor);
        break;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = cursor_uleb(cursor);
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_skip(cursor, cursor_uleb(cursor));
        break;
    case DW_FORM_block1:
        cursor_skip(cursor, cursor_u8(cursor));
        break;
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_skip(cursor, cursor_uint(cursor, value.form == DW_FORM_block2 ? 2 : 4));
        break;
    case DW_FORM_data16:
        cursor_skip(cursor, 16);
        break;
    default: {
        uint8_t size = form_size(value.form, encoding);
        if (size == SIZE_VARIES) /* unknown, so nothing after it can be found */
            cursor_fail(cursor);
        else
            value.number = cursor_sized(cursor, size);
    }
    }
    return value;
}

static enum slot slot_of(uint64_t attribute_name)
{
    switch (attribute_name) {
    case DW_AT_sibling:
        return SLOT_SIBLING;
    case DW_AT_name:
        return SLOT_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return SLOT_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return SLOT_ORIGIN;
    case DW_AT_low_pc:
        return SLOT_LOW_PC;
    case DW_AT_high_pc:
        return SLOT_HIGH_PC;
    case DW_AT_ranges:
        return SLOT_RANGES;
    case DW_AT_call_file:
        return SLOT_CALL_FILE;
    case DW_AT_call_line:
        return SLOT_CALL_LINE;
    case DW_AT_decl_line:
        return SLOT_DECL_LINE;
    case DW_AT_language:
        return SLOT_LANGUAGE;
    case DW_AT_stmt_list:
        return SLOT_STMT_LIST;
    case DW_AT_comp_dir:
        return SLOT_COMP_DIR;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return SLOT_ADDR_BASE;
    case DW_AT_str_offsets_base:
        return SLOT_STR_OFFSETS_BASE;
    case DW_AT_rnglists_base:
        return SLOT_RNGLISTS_BASE;
    case DW_AT_GNU_ranges_base:
        return SLOT_GNU_RANGES_BASE;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return SLOT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return SLOT_GNU_DWO_ID;
    default:
        return SLOT_IGNORED;
    }
}

/* Reads what follows an abbreviation's code, and its attributes into @attributes. */
static bool read_abbrev(struct cursor *cursor, struct encoding encoding, struct abbrev *abbrev,
                        struct attribute attributes[MAX_ATTRIBUTES])
{
    abbrev->tag = (uint16_t)cursor_uleb(cursor);
    abbrev->has_children = cursor_u8(cursor) == DW_CHILDREN_yes;
    while (abbrev->attribute_count < MAX_ATTRIBUTES) {
        uint64_t name = cursor_uleb(cursor);
        uint16_t form = (uint16_t)cursor_uleb(cursor);
        if (name == 0)
            return true;
        struct attribute attribute = {
            .implicit_value = form == DW_FORM_implicit_const ? (uint64_t)cursor_sleb(cursor) : 0,
            .form = form,
            .slot = (uint8_t)slot_of(name),
            .size = form_size(form, encoding),
        };
        attributes[abbrev->attribute_count++] = attribute;
        abbrev->slots |= 1U << attribute.slot;
        if (attribute.slot == SLOT_SIBLING && form == DW_FORM_ref4)
            abbrev->sibling_at = abbrev->size;
        abbrev->size = (uint8_t)MIN(abbrev->size + attribute.size, SIZE_VARIES);
    }
    return false;
}

static int compare_codes(const void *left, const void *right)
{
    const struct abbrev *a = left, *b = right;
    return (a->code > b->code) - (a->code < b->code);
}

static struct abbrev_table *read_table(struct span bytes, struct encoding encoding,
                                       size_t *memory_bytes)
{
    struct cursor cursor = cursor_over(span_slice(bytes, 0, MAX_TABLE_BYTES));
    GArray *abbrevs = g_array_new(false, false, sizeof(struct abbrev));
    GArray *attributes = g_array_sized_new(false, false, sizeof(struct attribute), 16);
    bool sorted = true;
    for (uint64_t code, previous = 0; (code = cursor_uleb(&cursor)); previous = code) {
        struct abbrev abbrev = {
            .code = code, .first_attribute = attributes->len, .sibling_at = SIZE_VARIES};
        struct attribute own[MAX_ATTRIBUTES];
        if (!read_abbrev(&cursor, encoding, &abbrev, own))
            break;
        g_array_append_val(abbrevs, abbrev);
        g_array_append_vals(attributes, own, abbrev.attribute_count);
        sorted &= code > previous;
    }
    if (!sorted)
        g_array_sort(abbrevs, compare_codes);

    *memory_bytes += 512 + abbrevs->len * sizeof(struct abbrev);
    *memory_bytes += attributes->len * sizeof(struct attribute);
    struct abbrev_table *table = g_rc_box_new(struct abbrev_table);
    table->count = abbrevs->len;
    table->abbrevs = (struct abbrev *)g_array_free(abbrevs, false);
    table->attributes = (struct attribute *)g_array_free(attributes, false);
    return table;
}

static void clear_table(void *data)
{
    struct abbrev_table *table = data;
    g_free(table->abbrevs);
    g_free(table->attributes);
}

void abbrev_table_unref(struct abbrev_table *table)
{
    g_rc_box_release_full(table, clear_table);
}

const struct abbrev *abbrev_table_search(const struct abbrev_table *table, uint64_t code)
{
    return table->count ? bsearch(&(struct abbrev){.code = code}, table->abbrevs, table->count,
                                  sizeof(struct abbrev), compare_codes)
                        : NULL;
}

void abbrev_cache_clear(struct abbrev_cache *cache)
{
    g_clear_pointer(&cache->tables, g_hash_table_unref);
    cache->bytes = 0;
}

struct abbrev_table *abbrev_table_get(struct abbrev_cache *cache, struct span bytes,
                                      struct encoding encoding)
{
    if (cache->bytes > CACHE_BYTES)
        abbrev_cache_clear(cache);
    if (!cache->tables)
        cache->tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)abbrev_table_unref);

    void *key = GSIZE_TO_POINTER((size_t)bytes.bytes << 3 | (encoding.version == 2) << 2 |
                                 (encoding.address_size == 8) << 1 | (encoding.offset_size == 8));
    struct abbrev_table *table = g_hash_table_lookup(cache->tables, key);
    if (!table) {
        table = read_table(bytes, encoding, &cache->bytes);
        g_hash_table_insert(cache->tables, key, table);
    }
    return g_rc_box_acquire(table);
}
