#include "symbols/dwarf/split.h"

/* A package's index: a hash table from unit IDs to rows, then each row's offsets and sizes. */
struct package_index {
    uint64_t version;
    uint64_t column_count;
    uint64_t row_count;
    uint64_t slot_count;
    struct span ids;
    struct span rows;
    struct span columns;
    struct span offsets;
    struct span sizes;
};

static struct package_index read_package_index(struct cursor bytes)
{
    struct package_index index;
    index.version = cursor_u32(&bytes);
    index.column_count = cursor_u32(&bytes) & 0xff;
    index.row_count = cursor_u32(&bytes);
    index.slot_count = cursor_u32(&bytes);
    index.ids = cursor_span(&bytes, index.slot_count * 8);
    index.rows = cursor_span(&bytes, index.slot_count * 4);
    index.columns = cursor_span(&bytes, index.column_count * 4);
    index.offsets = cursor_span(&bytes, index.row_count * index.column_count * 4);
    index.sizes = cursor_rest(&bytes);
    return index;
}

/* Rows count from 1; 0 means none. */
static uint64_t find_row(const struct package_index *index, uint64_t dwo_id)
{
    uint64_t mask = index->slot_count - 1, step = (dwo_id >> 32 & mask) | 1;
    for (uint64_t tries = 0; tries < index->ids.size / 8; tries++) {
        uint64_t slot = (dwo_id + tries * step) & mask;
        uint64_t row = span_element(index->rows, slot, 4);
        if (row == 0 || span_element(index->ids, slot, 8) == dwo_id)
            return row;
    }
    return 0;
}

static int section_of_column(const struct package_index *index, uint64_t column)
{
    switch (span_element(index->columns, column, 4)) {
    case DW_SECT_INFO:
        return DWARF_INFO;
    case DW_SECT_ABBREV:
        return DWARF_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DWARF_STR_OFFSETS;
    case DW_SECT_RNGLISTS:
        return index->version == 5 ? DWARF_RNGLISTS : -1;
    default:
        return -1;
    }
}

/* Narrows a package's sections to one unit's parts, after which it reads like a .dwo file. */
static bool narrow_package(struct dwarf_file *view, uint64_t dwo_id)
{
    struct package_index index = read_package_index(cursor_over(view->sections[DWARF_CU_INDEX]));
    uint64_t row = find_row(&index, dwo_id);
    for (uint64_t column = 0; row && column < index.column_count; column++) {
        int section = section_of_column(&index, column);
        if (section < 0)
            continue;
        uint64_t cell = (row - 1) * index.column_count + column;
        view->sections[section] =
            span_slice(view->sections[section], span_element(index.offsets, cell, 4),
                       span_element(index.sizes, cell, 4));
    }
    view->index = (struct span){0};
    return row != 0;
}

/* The ID is a digest of the unit, so a stale .dwo file is never used. */
static bool open_matching_unit(struct unit *unit, struct dwarf_file *view,
                               const struct unit *skeleton, struct abbrev_cache *cache)
{
    view->code_start = skeleton->file->code_start;
    uint64_t offset = 0;
    while (!unit_open(unit, view, offset, cache) || unit->dwo_id != skeleton->dwo_id) {
        unit_clear(unit);
        if (!(offset = unit_next_offset(view, offset)))
            return false;
    }
    unit->addresses = skeleton->addresses;
    unit->base_vaddr = skeleton->base_vaddr;
    if (unit->encoding.version < 5)
        unit->range_lists =
            span_from(skeleton->range_lists, die_number(&skeleton->root, SLOT_GNU_RANGES_BASE));
    return true;
}

bool split_unit_open(struct unit *unit, struct dwarf_file *view, const struct unit *skeleton,
                     const struct dwarf_client *client, struct abbrev_cache *cache)
{
    const struct dwarf_file *file = client->open_split(NULL, client->context);
    if (file) {
        *view = *file;
        if (narrow_package(view, skeleton->dwo_id))
            return open_matching_unit(unit, view, skeleton, cache);
    }

    const char *name = die_string(skeleton, &skeleton->root, SLOT_DWO_NAME);
    const char *folder = *name == '/' ? "" : die_string(skeleton, &skeleton->root, SLOT_COMP_DIR);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    /* The cache is keyed by address, and this file may be mapped where the last one was. */
    abbrev_cache_clear(cache);
    file = client->open_split(path, client->context);
    if (!file)
        return false;
    *view = *file;
    bool matches = open_matching_unit(unit, view, skeleton, cache);
    if (!matches && client->stale_dwo)
        client->stale_dwo(client->context);
    return matches;
}
