/*
 * Units and their entries (DIEs).
 *
 * An entry is a code followed by attribute values; the unit's abbreviation table says which.
 */
#pragma once

#include "symbols/dwarf/abbrev.h"
#include "symbols/dwarf/sections.h"

struct die {
    uint32_t slots;
    struct value values[SLOT_COUNT];
};

static inline bool die_has(const struct die *die, enum slot slot)
{
    return die->slots >> slot & 1;
}

static inline uint64_t die_number(const struct die *die, enum slot slot)
{
    return die_has(die, slot) ? die->values[slot].number : 0;
}

struct unit {
    const struct dwarf_file *file;
    struct span bytes;    /* all of it, from the header on */
    struct span children; /* of the root entry */
    struct encoding encoding;
    struct abbrev_table *abbrevs;
    struct die root;
    uint64_t dwo_id;
    uint64_t base_vaddr;
    /* The unit's parts of other sections. A split unit borrows some from its skeleton. */
    struct span addresses;
    struct span string_offsets;
    struct span range_lists;
    struct span range_list_offsets;
};

/* False, with nothing to clear, unless a unit with a root entry starts at @offset. */
bool unit_open(struct unit *unit, const struct dwarf_file *file, uint64_t offset,
               struct abbrev_cache *cache);
void unit_clear(struct unit *unit);
/* The offset of the unit after the one at @offset, or 0 if it is the last. */
uint64_t unit_next_offset(const struct dwarf_file *file, uint64_t offset);

/* Reads an entry's code. NULL ends a list of children; a bad code also ends the cursor. */
static inline const struct abbrev *unit_read_code(const struct unit *unit, struct cursor *cursor)
{
    uint64_t code = cursor_uleb(cursor);
    const struct abbrev_table *table = unit->abbrevs;
    if (G_LIKELY(code - 1 < table->count && table->abbrevs[code - 1].code == code))
        return &table->abbrevs[code - 1];
    const struct abbrev *abbrev = code ? abbrev_table_search(table, code) : NULL;
    if (code && !abbrev)
        cursor_fail(cursor);
    return abbrev;
}

/* Each consumes the values that follow the code. */
void unit_read_die(const struct unit *unit, const struct abbrev *abbrev, struct cursor *cursor,
                   struct die *die);
void unit_skip_die(const struct unit *unit, const struct abbrev *abbrev, struct cursor *cursor);

/* "" if it is not a string that can be reached. */
const char *unit_string(const struct unit *unit, struct value value);
const char *die_string(const struct unit *unit, const struct die *die, enum slot slot);
uint64_t unit_indexed_address(const struct unit *unit, uint64_t index);
/* False if @value is a constant. */
bool unit_address(const struct unit *unit, struct value value, uint64_t *elf_vaddr);

/* Calls @visit for each range of code that @die covers. Leaves out empty and discarded ones. */
typedef void (*range_visitor)(uint64_t start_vaddr, uint64_t end_vaddr, void *context);
void die_visit_ranges(const struct unit *unit, const struct die *die, range_visitor visit,
                      void *context);
