/*
 * Abbreviation tables, which say what attributes an entry has, and the forms of their values.
 *
 * Only the attributes that symbolizing needs are kept, each in a fixed slot.
 */
#pragma once

#include "symbols/dwarf/read.h"

#include <dwarf.h>

enum slot {
    SLOT_IGNORED,
    SLOT_SIBLING,
    SLOT_NAME,
    SLOT_LINKAGE_NAME,
    SLOT_ORIGIN, /* the abstract instance or declaration, which holds the name */
    SLOT_LOW_PC,
    SLOT_HIGH_PC,
    SLOT_RANGES,
    SLOT_CALL_FILE,
    SLOT_CALL_LINE,
    SLOT_DECL_LINE,
    SLOT_LANGUAGE,
    SLOT_STMT_LIST,
    SLOT_COMP_DIR,
    SLOT_ADDR_BASE,
    SLOT_STR_OFFSETS_BASE,
    SLOT_RNGLISTS_BASE,
    SLOT_GNU_RANGES_BASE,
    SLOT_DWO_NAME,
    SLOT_GNU_DWO_ID,
    SLOT_COUNT,
};

/* The sizes that forms depend on. */
struct encoding {
    uint8_t version;
    uint8_t address_size;
    uint8_t offset_size;
};

#define SIZE_VARIES UINT8_MAX

struct attribute {
    uint64_t implicit_value;
    uint16_t form;
    uint8_t slot;
    uint8_t size; /* or SIZE_VARIES */
};

struct abbrev {
    uint64_t code;
    uint32_t first_attribute;
    uint32_t slots; /* a bit for each that it fills */
    uint16_t attribute_count;
    uint16_t tag;
    uint8_t size;       /* of all the values, or SIZE_VARIES */
    uint8_t sibling_at; /* where among them a 4-byte sibling is, or SIZE_VARIES */
    bool has_children;
};

/* Reference-counted with g_rc_box. */
struct abbrev_table {
    struct abbrev *abbrevs; /* in order of code */
    size_t count;
    struct attribute *attributes;
};

/* Key: a table's place and encoding. Bound: emptied when it holds 4 MiB. It lasts for one batch. */
struct abbrev_cache {
    GHashTable *tables;
    size_t bytes;
};
void abbrev_cache_clear(struct abbrev_cache *cache);

struct abbrev_table *abbrev_table_get(struct abbrev_cache *cache, struct span bytes,
                                      struct encoding encoding);
void abbrev_table_unref(struct abbrev_table *table);
const struct abbrev *abbrev_table_search(const struct abbrev_table *table, uint64_t code);

struct value {
    uint64_t number;
    const char *text; /* for DW_FORM_string */
    uint16_t form;
};

uint8_t form_size(uint16_t form, struct encoding encoding);
struct value form_read(struct cursor *cursor, uint16_t form, struct encoding encoding);
