/* An index is 64-bit words: the number of units, their offsets, then struct unit_range by address.
 */
#include "symbols/dwarf/index.h"

#include "symbols/dwarf/unit.h"
#include "symbols/rss_limit.h"

struct unit_range {
    uint64_t start_vaddr;
    uint64_t end_vaddr;
    uint64_t unit_offset;
};
#define RANGE_WORDS (sizeof(struct unit_range) / sizeof(uint64_t))

/* The padding that aligns a function. Bridging it makes most of a C++ unit one range. */
#define MAX_PADDING_BYTES 15

struct indexer {
    GArray *ranges;
    uint64_t unit_offset;
};

static void add_range(uint64_t start_vaddr, uint64_t end_vaddr, void *context)
{
    struct indexer *indexer = context;
    struct unit_range range = {start_vaddr, end_vaddr, indexer->unit_offset};
    g_array_append_val(indexer->ranges, range);
}

static int compare_starts(const void *left, const void *right)
{
    const struct unit_range *a = left, *b = right;
    return (a->start_vaddr > b->start_vaddr) - (a->start_vaddr < b->start_vaddr);
}

/*
 * Every unit that compiled an inline function may claim the one copy that the linker kept, which
 * is the first unit's. The sort is stable, so that unit wins.
 */
static void remove_overlaps(GArray *ranges)
{
    g_array_sort(ranges, compare_starts);
    struct unit_range *all = (struct unit_range *)ranges->data;
    guint kept = MIN(ranges->len, 1);
    for (guint i = 1; i < ranges->len; i++) {
        struct unit_range range = all[i], *last = &all[kept - 1];
        if (range.end_vaddr <= last->end_vaddr)
            continue;
        range.start_vaddr = MAX(range.start_vaddr, last->end_vaddr);
        if (range.unit_offset == last->unit_offset &&
            range.start_vaddr - last->end_vaddr <= MAX_PADDING_BYTES)
            last->end_vaddr = range.end_vaddr;
        else
            all[kept++] = range;
    }
    ranges->len = kept;
}

GBytes *dwarf_index(const struct dwarf_file *file)
{
    GArray *words = g_array_new(false, true, sizeof(uint64_t));
    g_array_set_size(words, 1);
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct unit_range));
    struct indexer indexer = {.ranges = ranges};
    struct abbrev_cache cache = {0};
    do {
        struct unit unit;
        if (unit_open(&unit, file, indexer.unit_offset, &cache)) {
            g_array_append_val(words, indexer.unit_offset);
            die_visit_ranges(&unit, &unit.root, add_range, &indexer);
            unit_clear(&unit);
        }
        rss_limit_trim();
    } while ((indexer.unit_offset = unit_next_offset(file, indexer.unit_offset)));
    abbrev_cache_clear(&cache);

    g_array_index(words, uint64_t, 0) = words->len - 1;
    remove_overlaps(ranges);
    g_array_append_vals(words, ranges->data, ranges->len * RANGE_WORDS);
    size_t size = words->len * sizeof(uint64_t);
    return g_bytes_new_take(g_array_free(words, false), size);
}

/* Splits off the units' offsets, and leaves the ranges. */
static struct span take_offsets(struct cursor *index)
{
    return cursor_span(index, cursor_u64(index) * sizeof(uint64_t));
}

uint64_t index_unit_of_entry(const struct dwarf_file *file, uint64_t entry_offset)
{
    struct cursor index = cursor_over(file->index);
    struct span bytes = take_offsets(&index);
    const uint64_t *offsets = (const uint64_t *)bytes.bytes;
    size_t before = count_below(offsets, bytes.size / sizeof *offsets, 1, entry_offset);
    return before ? span_element(bytes, before - 1, sizeof *offsets) : NO_UNIT;
}

uint64_t index_unit_of_code(const struct dwarf_file *file, uint64_t elf_vaddr)
{
    struct cursor index = cursor_over(file->index);
    take_offsets(&index);
    size_t count = cursor_left(&index) / sizeof(struct unit_range);
    if (count == 0)
        return NO_UNIT;
    size_t before = count_below((const uint64_t *)index.next, count, RANGE_WORDS, elf_vaddr + 1);
    const struct unit_range *ranges = (const struct unit_range *)index.next;
    return before && elf_vaddr < ranges[before - 1].end_vaddr ? ranges[before - 1].unit_offset
                                                              : NO_UNIT;
}
