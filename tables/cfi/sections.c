#include "tables/cfi/sections.h"

#include <dwarf.h>

#define INDEX_ENTRY_BYTES 8

static uint64_t read_number(struct cursor *cursor, uint8_t format, uint8_t pointer_size)
{
    switch (format) {
    case DW_EH_PE_sdata4:
        return cursor_int(cursor, 4);
    case DW_EH_PE_udata4:
        return cursor_uint(cursor, 4);
    case DW_EH_PE_absptr:
        return cursor_uint(cursor, pointer_size);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_uint(cursor, 8);
    case DW_EH_PE_udata2:
        return cursor_uint(cursor, 2);
    case DW_EH_PE_sdata2:
        return cursor_int(cursor, 2);
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        return cursor_leb(cursor, format == DW_EH_PE_sleb128);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct region *region,
                          uint8_t pointer_size)
{
    uint64_t field_vaddr = region->elf_vaddr + (uint64_t)(cursor->next - region->span.bytes);
    uint64_t value = read_number(cursor, encoding & 0x0f, pointer_size);
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        value += field_vaddr;
    else if ((encoding & 0xf0) != DW_EH_PE_absptr)
        cursor_fail(cursor);
    return pointer_size == 4 ? (uint32_t)value : value;
}

static struct region eh_frame_by_header(const struct image *image, struct region header)
{
    struct cursor cursor = cursor_over(header.span);
    uint8_t version = cursor_u8(&cursor);
    uint8_t encoding = cursor_u8(&cursor);
    cursor_span(&cursor, 2);
    uint64_t elf_vaddr = cfi_read_pointer(&cursor, encoding, &header, image->pointer_size);
    if (cursor.failed || version != 1)
        return (struct region){0};
    return (struct region){elf_vaddr, image_bytes(image, elf_vaddr)};
}

/* A static program has no PT_GNU_EH_FRAME. Its first CIE is that of the C start-up code. */
static struct region eh_frame_by_search(const struct image *image)
{
    const struct span id_version_augmentation = SPAN("\0\0\0\0\1zR\0");
    const size_t length_size = 4, max_length = 64;

    for (size_t i = 0; i < image->header_count; i++) {
        if (image->headers[i].p_type != PT_LOAD)
            continue;
        struct region segment = image_header_region(image, &image->headers[i]);
        for (size_t at = 0; at + length_size < segment.span.size; at++) {
            at += span_find(span_from(segment.span, at + length_size), id_version_augmentation);
            uint64_t length = span_uint(segment.span, at, length_size);
            if (at + length_size < segment.span.size && length > id_version_augmentation.size &&
                length <= max_length && length % 4 == 0)
                return (struct region){segment.elf_vaddr + at, span_from(segment.span, at)};
        }
    }
    return (struct region){0};
}

struct region cfi_find_eh_frame(const struct image *image)
{
    struct region section = image_find_section(image, ".eh_frame").region;
    if (section.span.size)
        return section;
    struct region header = image_find_header(image, PT_GNU_EH_FRAME);
    if (header.span.size)
        section = eh_frame_by_header(image, header);
    else if (!image->has_sections)
        section = eh_frame_by_search(image);
    return (struct region){section.elf_vaddr, span_slice(section.span, 0, CFI_MAX_BYTES)};
}

bool cfi_index_open(struct cfi_index *index, const struct image *image, struct region eh_frame)
{
    static const uint8_t usual_form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                         DW_EH_PE_datarel | DW_EH_PE_sdata4};
    struct region header = image_find_header(image, PT_GNU_EH_FRAME);
    struct span entries =
        span_slice(header.span, 12, INDEX_ENTRY_BYTES * span_uint(header.span, 8, 4));
    *index = (struct cfi_index){cursor_over(entries), header.elf_vaddr, eh_frame};
    return span_starts_with(header.span, (struct span){usual_form, sizeof(usual_form)});
}

size_t cfi_index_count(const struct cfi_index *index)
{
    return cursor_left(&index->entries) / INDEX_ENTRY_BYTES;
}

uint64_t cfi_index_at(const struct cfi_index *index, size_t number, uint64_t *fde_offset)
{
    struct cursor entry = index->entries;
    cursor_span(&entry, number * INDEX_ENTRY_BYTES);
    uint64_t start_vaddr = index->base_vaddr + cursor_int(&entry, 4);
    *fde_offset = index->base_vaddr + cursor_int(&entry, 4) - index->eh_frame.elf_vaddr;
    return start_vaddr;
}

bool cfi_index_next(struct cfi_index *index, uint64_t *start_vaddr, uint64_t *end_vaddr)
{
    if (cursor_left(&index->entries) == 0)
        return false;
    uint64_t offset;
    *start_vaddr = cfi_index_at(index, 0, &offset);
    cursor_span(&index->entries, INDEX_ENTRY_BYTES);
    /* An FDE's start and size follow its length and its CIE's offset. */
    struct cursor fde = cursor_at(index->eh_frame.span, offset + 8);
    if (index->eh_frame.elf_vaddr + offset + 8 + cursor_int(&fde, 4) != *start_vaddr)
        cursor_fail(&index->entries);
    *end_vaddr = *start_vaddr + cursor_u32(&fde);
    return !index->entries.failed;
}

struct image_section cfi_find_debug_frame(const struct image *image)
{
    return image_find_section(image, ".debug_frame");
}
