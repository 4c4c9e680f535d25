/*
 * Finding Go's function table, and the runtime's `moduledata` record that says where its offsets
 * count from. Neither has a symbol in a stripped file, and an external linker may merge the table
 * into .data.rel.ro.
 */
#include "tables/go/pclntab.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
/* Byte patterns that only look like what we search for. A real program has a few at most. */
#define MAX_CANDIDATES 16

/* Words of runtime.moduledata. */
enum {
    MODULE_HEADER = 0,
    MODULE_NAMES = 1,
    MODULE_MAX_PC = 21,
    MODULE_TEXT = 22,
    MODULE_TYPES_1_20 = 37,
    MODULE_FUNCDATA_1_18 = 38,
    MODULE_FUNCDATA_1_20 = 40,
    MODULE_FUNCDATA_1_27 = 43,
    MODULE_WORDS = 44,
};

static bool read_header(struct region region, struct go_pclntab *table)
{
    struct cursor header = cursor_over(region.span);
    uint32_t magic = cursor_u32(&header);
    cursor_span(&header, 2);
    *table = (struct go_pclntab){
        .whole = region, .since_1_20 = magic == MAGIC_1_20, .pc_quantum = cursor_u8(&header)};
    cursor_u8(&header); /* the size of a pointer */
    uint64_t function_count = cursor_u64(&header);
    cursor_span(&header, 16); /* the count of files, and a text address that 1.26 leaves zero */

    struct span *parts[] = {&table->names, &table->units, &table->files, &table->pc_tables,
                            &table->functions};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        *parts[i] = span_from(region.span, cursor_u64(&header));
        if (parts[i]->size == 0)
            return false;
    }
    table->function_count = function_count;
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
           function_count < MIN(table->functions.size / 8, UINT32_MAX);
}

/* The Elf64_Rela entries that the loader applies. */
static struct span find_relocations(const struct image *image)
{
    uint64_t elf_vaddr = 0, size = 0;
    struct cursor dynamic = cursor_over(image_find_header(image, PT_DYNAMIC).span);
    for (uint64_t tag; (tag = cursor_u64(&dynamic)) != DT_NULL;) {
        uint64_t value = cursor_u64(&dynamic);
        if (tag == DT_RELA)
            elf_vaddr = value;
        else if (tag == DT_RELASZ)
            size = value;
    }
    return span_slice(image_bytes(image, elf_vaddr), 0, size);
}

/* Steps to the next relocation that stores the address *@value at *@elf_vaddr. */
static bool next_relative(struct cursor *relocations, uint64_t *elf_vaddr, uint64_t *value)
{
    while (cursor_left(relocations)) {
        *elf_vaddr = cursor_u64(relocations);
        uint64_t info = cursor_u64(relocations);
        *value = cursor_u64(relocations);
        if (info == R_X86_64_RELATIVE || info == R_AARCH64_RELATIVE)
            return true;
    }
    return false;
}

/* In a PIE a pointer may be zero in the file, with its value in a relocation. */
static void read_module(const struct image *image, uint64_t module_vaddr, uint64_t *words)
{
    struct cursor stored = cursor_over(image_bytes(image, module_vaddr));
    for (size_t i = 0; i < MODULE_WORDS; i++)
        words[i] = cursor_u64(&stored);

    struct cursor relocations = cursor_over(find_relocations(image));
    for (uint64_t elf_vaddr, value; next_relative(&relocations, &elf_vaddr, &value);)
        if ((elf_vaddr - module_vaddr) / 8 < MODULE_WORDS)
            words[(elf_vaddr - module_vaddr) / 8] = value;
}

static uint64_t funcdata_vaddr(const struct go_pclntab *table, const uint64_t *words)
{
    if (!table->since_1_20)
        return words[MODULE_FUNCDATA_1_18];
    /* 1.27 kept the magic number, but put a length between the start and the end of the types. */
    const uint64_t *types = &words[MODULE_TYPES_1_20];
    bool since_1_27 = types[2] > types[0] && types[1] <= types[2] - types[0];
    return words[since_1_27 ? MODULE_FUNCDATA_1_27 : MODULE_FUNCDATA_1_20];
}

static bool use_module(const struct image *image, uint64_t module_vaddr, struct go_pclntab *table)
{
    uint64_t words[MODULE_WORDS];
    read_module(image, module_vaddr, words);
    table->text_vaddr = words[MODULE_TEXT];
    table->funcdata = image_bytes(image, funcdata_vaddr(table, words));

    uint64_t names_offset = table->names.bytes - table->whole.span.bytes;
    uint64_t text_size = span_uint(table->functions, 8ULL * table->function_count, 4);
    /* The sizes differ if a linker put veneers between Go's text sections: offsets then mislead. */
    return words[MODULE_HEADER] == table->whole.elf_vaddr &&
           words[MODULE_NAMES] == table->whole.elf_vaddr + names_offset &&
           words[MODULE_MAX_PC] == table->text_vaddr + text_size;
}

/* The module record starts with a pointer to the table. */
static bool find_module(const struct image *image, struct go_pclntab *table)
{
    int tries = MAX_CANDIDATES;
    struct cursor relocations = cursor_over(find_relocations(image));
    for (uint64_t elf_vaddr, value; next_relative(&relocations, &elf_vaddr, &value);)
        if (value == table->whole.elf_vaddr && tries-- > 0 && use_module(image, elf_vaddr, table))
            return true;

    for (size_t i = 0; i < image->header_count; i++) {
        if (image->headers[i].p_type != PT_LOAD || !(image->headers[i].p_flags & PF_W))
            continue;
        struct region data = image_header_region(image, &image->headers[i]);
        for (size_t at = -data.elf_vaddr % 8; at < data.span.size; at += 8)
            if (span_uint(data.span, at, 8) == table->whole.elf_vaddr && tries-- > 0 &&
                use_module(image, data.elf_vaddr + at, table))
                return true;
    }
    return false;
}

static bool search_region(const struct image *image, struct region region, struct go_pclntab *table,
                          int *tries)
{
    /* After the byte that holds the version: magic, padding, pc quantum and pointer size. */
    struct span signature = image->machine == EM_X86_64 ? SPAN("\xff\xff\xff\0\0\1\x08")
                                                        : SPAN("\xff\xff\xff\0\0\4\x08");
    for (size_t at = 0; *tries > 0; at++) {
        at += span_find(span_from(region.span, at + 1), signature);
        if (at + 1 >= region.span.size)
            break;
        if (!read_header((struct region){region.elf_vaddr + at, span_from(region.span, at)}, table))
            continue;
        if (find_module(image, table))
            return true;
        --*tries;
    }
    return false;
}

bool go_pclntab_find(const struct image *image, struct go_pclntab *table)
{
    static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    bool may_be_go = !image->has_sections || image_find_section(image, ".go.buildinfo").handle ||
                     image_find_section(image, ".gopclntab").handle;
    if (image->pointer_size != 8 || !may_be_go)
        return false;

    int tries = MAX_CANDIDATES;
    for (size_t i = 0; i < G_N_ELEMENTS(homes); i++)
        if (search_region(image, image_find_section(image, homes[i]).region, table, &tries))
            return true;
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == PT_LOAD &&
            search_region(image, image_header_region(image, &image->headers[i]), table, &tries))
            return true;
    return false;
}
