#include "tables/image.h"

#include "tables/error.h"
#include "tables/format.h"

static bool follows_earlier_segments(const struct image *image, const struct table_segment *next)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct table_segment *earlier = &image->segments[i];
        if (next->elf_vaddr < earlier->elf_vaddr + earlier->size ||
            (next->file_offset < earlier->file_offset + earlier->size &&
             earlier->file_offset < next->file_offset + next->size))
            return false;
    }
    return true;
}

static bool add_segment(struct image *image, const GElf_Phdr *header, GError **error)
{
    size_t size = image_header_region(image, header).span.size;
    if (header->p_type != PT_LOAD || !(header->p_flags & PF_X) || size == 0)
        return true;
    if (header->p_offset + size > TABLE_MAX_FILE_OFFSET || header->p_vaddr + size < size)
        return table_fail(error, "code lies beyond the first 4 GiB of the file");

    struct table_segment segment = {header->p_vaddr, header->p_offset, size};
    if (!follows_earlier_segments(image, &segment))
        return table_fail(error, "executable segments overlap or are out of order");
    image->segments[image->segment_count++] = segment;
    return true;
}

static bool read_program_headers(struct image *image, GError **error)
{
    if (elf_getphdrnum(image->elf, &image->header_count) != 0)
        return table_fail(error, "bad program headers: %s", elf_errmsg(-1));
    if (image->header_count > IMAGE_MAX_PROGRAM_HEADERS)
        return table_fail(error, "more than %d program headers", IMAGE_MAX_PROGRAM_HEADERS);

    for (size_t i = 0; i < image->header_count; i++) {
        if (!gelf_getphdr(image->elf, (int)i, &image->headers[i]))
            return table_fail(error, "bad program header: %s", elf_errmsg(-1));
        if (!add_segment(image, &image->headers[i], error))
            return false;
    }
    return true;
}

static bool needs_libraries(struct span dynamic, unsigned word)
{
    for (size_t at = 0; at < dynamic.size; at += 2 * (size_t)word)
        if (span_uint(dynamic, at, word) == DT_NEEDED)
            return true;
    return false;
}

/*
 * A process starts in a program or in a loader, which relocates itself and needs no library. Old
 * linkers give a library the start of its code as an entry, and so does `perf inject --jit`.
 */
static bool can_start_a_process(const struct image *image, const GElf_Ehdr *header)
{
    struct span dynamic = image_find_header(image, PT_DYNAMIC).span;
    return header->e_type == ET_EXEC || image_find_header(image, PT_INTERP).span.size ||
           (dynamic.size && !needs_libraries(dynamic, image->pointer_size));
}

bool image_open(struct image *image, Elf *elf, GError **error)
{
    GElf_Ehdr header;
    *image = (struct image){.elf = elf};
    image->file.bytes = (const uint8_t *)elf_rawfile(elf, &image->file.size);
    if (!image->file.bytes || !gelf_getehdr(elf, &header))
        return table_fail(error, "not an ELF file");
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return table_fail(error, "big-endian programs are not supported");

    image->machine = header.e_machine;
    image->pointer_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    image->has_sections = image_next_section(image, &(struct image_section){0});
    if (!read_program_headers(image, error))
        return false;
    image->entry_vaddr = can_start_a_process(image, &header) ? header.e_entry : 0;
    return true;
}

struct region image_header_region(const struct image *image, const GElf_Phdr *header)
{
    return (struct region){header->p_vaddr,
                           span_slice(image->file, header->p_offset, header->p_filesz)};
}

struct region image_find_header(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == type)
            return image_header_region(image, &image->headers[i]);
    return (struct region){0};
}

struct span image_bytes(const struct image *image, uint64_t elf_vaddr)
{
    for (size_t i = 0; i < image->header_count; i++) {
        const GElf_Phdr *header = &image->headers[i];
        if (header->p_type == PT_LOAD && elf_vaddr - header->p_vaddr < header->p_filesz)
            return span_from(image_header_region(image, header).span, elf_vaddr - header->p_vaddr);
    }
    return (struct span){0};
}

bool image_next_section(const struct image *image, struct image_section *section)
{
    size_t names;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        return false;

    while ((section->handle = elf_nextscn(image->elf, section->handle))) {
        GElf_Shdr header;
        if (!gelf_getshdr(section->handle, &header) || header.sh_type == SHT_NOBITS)
            continue;
        section->name = elf_strptr(image->elf, names, header.sh_name);
        section->flags = header.sh_flags;
        section->region.elf_vaddr = header.sh_addr;
        section->region.span = span_slice(image->file, header.sh_offset, header.sh_size);
        if (section->name && section->region.span.size)
            return true;
    }
    return false;
}

bool image_next_code_section(const struct image *image, struct image_section *section)
{
    uint64_t seen_vaddr = section->region.elf_vaddr + section->region.span.size;
    while (image_next_section(image, section)) {
        struct region *region = &section->region;
        const struct table_segment *segment =
            segment_at_vaddr(image->segments, image->segment_count, region->elf_vaddr);
        if (!(section->flags & SHF_EXECINSTR) || !segment || region->elf_vaddr < seen_vaddr)
            continue;
        region->span = span_slice(image_segment_region(image, segment - image->segments).span,
                                  region->elf_vaddr - segment->elf_vaddr, region->span.size);
        return true;
    }
    return false;
}

struct image_section image_find_section(const struct image *image, const char *name)
{
    for (struct image_section section = {0}; image_next_section(image, &section);)
        if (g_str_equal(section.name, name))
            return section;
    return (struct image_section){0};
}

struct region image_segment_region(const struct image *image, size_t index)
{
    const struct table_segment *segment = &image->segments[index];
    return (struct region){segment->elf_vaddr,
                           span_slice(image->file, segment->file_offset, segment->size)};
}
