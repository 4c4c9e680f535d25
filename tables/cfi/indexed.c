/*
 * Rows from a few of the FDEs of .eh_frame, found through .eh_frame_hdr.
 *
 * They must be those that the whole section gives. A function's rows can depend on its neighbour's:
 * it ends where that starts, and clone() is told by the child's code after it. Such neighbours are
 * bound, and are only ever added together.
 */
#include "tables/builder/sources.h"
#include "tables/cfi/entries.h"
#include "tables/cfi/sections.h"

struct listed_fde {
    uint64_t offset;
    struct fde fde;
    bool is_twin; /* of the one before, which starts at the same address and may be longer */
};

struct picker {
    struct entries entries;
    struct cfi_index index;
    size_t count;    /* of the index's entries */
    size_t next;     /* those before it have been picked or passed */
    GArray *picked;  /* struct listed_fde */
    GArray *padding; /* struct region: between two of those */
};

static struct listed_fde listed_at(struct picker *picker, size_t number)
{
    struct listed_fde listed;
    uint64_t start_vaddr = cfi_index_at(&picker->index, number, &listed.offset);
    listed.is_twin =
        number && cfi_index_at(&picker->index, number - 1, &(uint64_t){0}) == start_vaddr;
    listed.fde = entries_read_fde(&picker->entries, listed.offset);
    return listed;
}

/* How many of the index's functions start at or before @elf_vaddr. */
static size_t count_up_to(const struct picker *picker, uint64_t elf_vaddr)
{
    size_t low = 0;
    for (size_t high = picker->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (cfi_index_at(&picker->index, middle, &(uint64_t){0}) <= elf_vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool are_bound(struct listed_fde first, struct listed_fde second)
{
    return first.is_twin || !first.fde.size || !second.fde.size ||
           second.fde.start_vaddr - first.fde.start_vaddr < first.fde.size ||
           fde_is_peculiar(&second.fde);
}

static void note_padding(GArray *padding, struct fde first, struct fde second)
{
    uint64_t end_vaddr = first.start_vaddr + first.size;
    struct region gap = {end_vaddr, {.size = second.start_vaddr - end_vaddr}};
    if (first.size && second.size && gap.span.size && gap_could_be_padding(gap))
        g_array_append_val(padding, gap);
}

/* The entries from @first to @last, and those that are bound to them. */
static void pick(struct picker *picker, size_t first, size_t last)
{
    if (last < picker->next)
        return;
    first = MAX(first, picker->next);
    while (first > picker->next &&
           are_bound(listed_at(picker, first - 1), listed_at(picker, first)))
        first--;

    struct listed_fde before = picker->picked->len && first == picker->next
                                   ? listed_at(picker, first - 1)
                                   : (struct listed_fde){0};
    for (picker->next = first; picker->next < picker->count; picker->next++) {
        struct listed_fde listed = listed_at(picker, picker->next);
        if (picker->next > last && !are_bound(before, listed))
            break;
        note_padding(picker->padding, before.fde, listed.fde);
        g_array_append_val(picker->picked, listed);
        before = listed;
    }
}

/* A function ends where the next starts. Uncut, it would be refused if it ran into an older one. */
static void cut_overlaps(GArray *picked)
{
    uint64_t start_vaddr = UINT64_MAX, limit_vaddr = UINT64_MAX;
    for (unsigned i = picked->len; i-- > 0;) {
        struct fde *fde = &g_array_index(picked, struct listed_fde, i).fde;
        if (fde->size && fde->start_vaddr != start_vaddr) {
            limit_vaddr = start_vaddr;
            start_vaddr = fde->start_vaddr;
        }
        fde->size = MIN(fde->size, limit_vaddr - fde->start_vaddr);
    }
}

static int compare_offsets(const void *left, const void *right)
{
    const struct listed_fde *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void source_indexed_fdes(struct row_set *rows, const GArray *code)
{
    struct region section = cfi_find_eh_frame(rows->image);
    g_autoptr(GArray) picked = g_array_new(false, false, sizeof(struct listed_fde));
    g_autoptr(GArray) padding = g_array_new(false, false, sizeof(struct region));
    struct picker picker = {
        {rows, rows->image, section, .is_eh_frame = true}, .picked = picked, .padding = padding};
    if (!cfi_index_open(&picker.index, rows->image, section))
        return;
    picker.count = cfi_index_count(&picker.index);
    for (unsigned i = 0; i < code->len; i++) {
        struct region region = g_array_index(code, struct region, i);
        pick(&picker, MAX(count_up_to(&picker, region.elf_vaddr), 1) - 1,
             count_up_to(&picker, region.elf_vaddr + region.span.size - 1));
    }

    cut_overlaps(picked);
    /* Of two with one start, the first in the section counts. */
    g_array_sort(picked, compare_offsets);
    for (unsigned i = 0; i < picked->len; i++) {
        const struct listed_fde *listed = &g_array_index(picked, struct listed_fde, i);
        if (i == 0 || listed->offset != listed[-1].offset)
            fde_add(&listed->fde, rows);
    }
    entries_clear(&picker.entries);
    rows_end_source(rows);
    /* Padding has no rows in a whole table, so it must not be inferred here. */
    for (unsigned i = 0; i < padding->len; i++) {
        struct region gap = g_array_index(padding, struct region, i);
        rows_begin_function(rows, gap.elf_vaddr, gap.span.size);
    }
}
