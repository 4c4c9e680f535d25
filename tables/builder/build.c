/* Which sources a table is built from, and in what order. */
#include "tables/builder/encode.h"
#include "tables/builder/sources.h"
#include "tables/cfi/sections.h"
#include "tables/format.h"
#include "tables/go/pclntab.h"

/*
 * Code up to this size is read whole. Of more, only the PLT and the long gaps between functions are
 * read: the short gaps are padding, and would bring in every page of the file.
 */
#define SMALL_CODE_BYTES (4U << 20)
#define LONG_GAP_BYTES 64

static bool code_is_small(const struct image *image)
{
    uint64_t size = 0;
    for (size_t i = 0; i < image->segment_count; i++)
        size += image->segments[i].size;
    return size <= SMALL_CODE_BYTES;
}

static void digest_region(XXH3_state_t *digest, struct region region)
{
    const uint64_t bounds[] = {region.elf_vaddr, region.span.size};
    XXH3_128bits_update(digest, bounds, sizeof(bounds));
    XXH3_128bits_update(digest, region.span.bytes, region.span.size);
}

/* Of a section that will be refused, the size says enough. */
static void digest_cfi(XXH3_state_t *digest, struct region section)
{
    if (section.span.size > CFI_MAX_BYTES)
        XXH3_128bits_update(digest, &section.span.size, sizeof(section.span.size));
    else
        digest_region(digest, section);
}

static void digest_lead(XXH3_state_t *digest, const struct image *image, struct region code)
{
    struct span lead = image_bytes(image, code.elf_vaddr - LEAD_BYTES);
    XXH3_128bits_update(digest, lead.bytes, MIN(lead.size, LEAD_BYTES));
}

/*
 * Digests the code that no FDE covers, which is what the later sources read. Going by the index
 * is much quicker than parsing. A file whose index lies gets a digest of its own.
 */
static bool digest_gaps(XXH3_state_t *digest, const struct image *image, struct region eh_frame)
{
    struct cfi_index index;
    if (!cfi_index_open(&index, image, eh_frame))
        return false;

    /* One "function" for each stretch of functions that only padding parts. */
    __attribute__((cleanup(rows_clear))) struct row_set covered;
    rows_init(&covered, image, arch_of(image));
    uint64_t from_vaddr = 0, to_vaddr = 0;
    for (uint64_t start, end; cfi_index_next(&index, &start, &end); to_vaddr = end) {
        if (gap_could_be_padding((struct region){to_vaddr, {.size = start - to_vaddr}}))
            continue;
        rows_begin_function(&covered, from_vaddr, to_vaddr - from_vaddr);
        from_vaddr = start;
    }
    rows_begin_function(&covered, from_vaddr, to_vaddr - from_vaddr);
    rows_end_source(&covered);

    g_autoptr(GArray) gaps = rows_gaps(&covered, 1);
    for (size_t i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (gap.span.size > GAP_MAX_BYTES)
            gap.span.size = 0;
        digest_region(digest, gap);
        digest_lead(digest, image, gap);
    }
    return !index.entries.failed;
}

/* The code that is read for an FDE can be anywhere, so the rows that come of it stand for it. */
static void digest_peculiar_rows(XXH3_state_t *digest, const struct image *image)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    if (!rows.arch)
        return;
    source_peculiar_fdes(&rows);
    rows_end_source(&rows);
    mark_hazards(&rows);
    for (unsigned i = 0; i < rows.watched->len; i++)
        digest_lead(digest, image, g_array_index(rows.watched, struct region, i));
    XXH3_128bits_update(digest, rows.rows, rows.row_count * sizeof(*rows.rows));
    XXH3_128bits_update(digest, rows.rules.items, rows.rules.count * sizeof(struct unwind_rule));
}

static void digest_code(XXH3_state_t *digest, const struct image *image, bool whole)
{
    XXH3_128bits_update(digest, image->segments, image->segment_count * sizeof(*image->segments));
    for (size_t i = 0; whole && i < image->segment_count; i++)
        digest_region(digest, image_segment_region(image, i));

    for (struct image_section section = {0}; image_next_code_section(image, &section);) {
        const uint64_t bounds[] = {section.region.elf_vaddr, section.region.span.size};
        if (section_is_plt(&section))
            digest_region(digest, section.region);
        else
            XXH3_128bits_update(digest, bounds, sizeof(bounds));
    }
}

/* @holder is the binary or its debug file. */
static bool digest_debug_frame(XXH3_state_t *digest, const struct image *holder)
{
    struct image_section section = cfi_find_debug_frame(holder);
    if (!section.handle)
        return false;
    const uint64_t form[] = {section.flags, holder->pointer_size};
    XXH3_128bits_update(digest, form, sizeof(form));
    digest_cfi(digest, section.region);
    return true;
}

static bool digest_go(XXH3_state_t *digest, const struct image *image)
{
    struct go_pclntab table;
    if (!go_pclntab_find(image, &table))
        return false;
    digest_region(digest, (struct region){table.text_vaddr, table.whole.span});
    return true;
}

void table_digest(Elf *elf, Elf *debug_elf, XXH3_state_t *digest)
{
    struct image image;
    /* If this fails, so does table_build(). */
    if (!image_open(&image, elf, NULL))
        return;

    const uint32_t kind[] = {TABLE_VERSION, image.machine, image.pointer_size, image.has_sections};
    XXH3_128bits_update(digest, kind, sizeof(kind));
    XXH3_128bits_update(digest, &image.entry_vaddr, sizeof(image.entry_vaddr));
    struct span entry = span_slice(image_bytes(&image, image.entry_vaddr), 0, ENTRY_BYTES);
    digest_region(digest, (struct region){image.entry_vaddr, entry});
    struct region eh_frame = cfi_find_eh_frame(&image);
    digest_cfi(digest, eh_frame);
    struct region greenlet_root = find_greenlet_root(&image);
    if (greenlet_root.span.size)
        digest_region(digest, greenlet_root);

    /* Only .eh_frame has an index that tells which code need not be read. */
    bool whole = code_is_small(&image);
    whole |= digest_go(digest, &image);
    whole |= digest_debug_frame(digest, &image);
    struct image debug_image;
    if (debug_elf && image_open(&debug_image, debug_elf, NULL))
        whole |= digest_debug_frame(digest, &debug_image);
    whole = whole || !digest_gaps(digest, &image, eh_frame);
    digest_code(digest, &image, whole);
    if (!whole)
        digest_peculiar_rows(digest, &image);
}

void add_sources_of_gaps(struct row_set *rows, bool reads_every_gap)
{
    size_t min_gap = reads_every_gap ? 1 : LONG_GAP_BYTES;
    source_sigreturn(rows, min_gap);
    rows_end_source(rows);
    source_fibers(rows, min_gap);
    rows_end_source(rows);
    source_inferred(rows, reads_every_gap);
    rows_end_source(rows);
    mark_hazards(rows);
}

static void add_sources(struct row_set *rows, Elf *debug_elf)
{
    source_greenlet(rows);
    rows_end_source(rows);
    source_eh_frame(rows);
    rows_end_source(rows);
    if (rows->arch)
        source_go(rows);
    rows_end_source(rows);
    source_debug_frame(rows, rows->image);
    rows_end_source(rows);

    struct image debug_image;
    if (debug_elf && image_open(&debug_image, debug_elf, NULL)) {
        source_debug_frame(rows, &debug_image);
        rows_end_source(rows);
    }
    if (!rows->arch || rows->excess)
        return;

    source_plt(rows);
    rows_end_source(rows);
    add_sources_of_gaps(rows, code_is_small(rows->image));
}

GBytes *table_build(Elf *elf, Elf *debug_elf, GError **error)
{
    struct image image;
    if (!image_open(&image, elf, error))
        return NULL;

    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, &image, arch_of(&image));
    add_sources(&rows, debug_elf);
    return encode_unless_excess(&rows, error);
}

bool table_can_be_outlined(Elf *elf)
{
    struct image image;
    struct cfi_index index;
    return image_open(&image, elf, NULL) && arch_of(&image) && !code_is_small(&image) &&
           cfi_index_open(&index, &image, cfi_find_eh_frame(&image)) && cfi_index_count(&index) &&
           index.eh_frame.span.size <= CFI_MAX_BYTES && !cfi_find_debug_frame(&image).handle &&
           !go_pclntab_find(&image, &(struct go_pclntab){0});
}

/* The PLT, and all that lies outside the code sections, which is never left unread. */
static GArray *list_code_read_first(const struct image *image)
{
    GArray *list = g_array_new(false, false, sizeof(struct region));
    struct region between = {0};
    for (struct image_section section = {0}; image_next_code_section(image, &section);) {
        if (section_is_plt(&section))
            continue;
        between.span.size = section.region.elf_vaddr - between.elf_vaddr;
        if (between.span.size)
            g_array_append_val(list, between);
        between.elf_vaddr = section.region.elf_vaddr + section.region.span.size;
    }
    between.span.size = ~between.elf_vaddr;
    if (image->has_sections)
        g_array_append_val(list, between);
    return list;
}

/* The sources that cannot be asked about one address go first, and are whole. */
GBytes *table_outline_image(const struct image *image, GError **error)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    if (!rows.arch)
        return encode_unless_excess(&rows, error);
    source_greenlet(&rows);
    rows_end_source(&rows);
    g_autoptr(GArray) first = list_code_read_first(image);
    source_indexed_fdes(&rows, first);
    rows_end_source(&rows);
    source_plt(&rows);
    rows_end_source(&rows);
    source_unread(&rows);
    rows_end_source(&rows);
    mark_hazards(&rows);
    return encode_unless_excess(&rows, error);
}

GBytes *table_outline(Elf *elf, GError **error)
{
    struct image image;
    return image_open(&image, elf, error) ? table_outline_image(&image, error) : NULL;
}
