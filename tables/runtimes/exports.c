#include "tables/runtimes/exports.h"

#include <string.h>

uint64_t image_dynamic_value(const struct image *image, int64_t tag)
{
    struct span dynamic = image_find_header(image, PT_DYNAMIC).span;
    for (size_t at = 0; at < dynamic.size; at += sizeof(Elf64_Dyn))
        if ((int64_t)span_uint(dynamic, at, 8) == tag)
            return span_uint(dynamic, at + offsetof(Elf64_Dyn, d_un), 8);
    return 0;
}

static struct span dynamic_table(const struct image *image, int64_t tag)
{
    uint64_t elf_vaddr = image_dynamic_value(image, tag);
    return elf_vaddr ? image_bytes(image, elf_vaddr) : (struct span){0};
}

static struct export export_at(const struct image *image, size_t index, const char *name)
{
    Elf64_Sym symbol = {0};
    struct span entry =
        span_slice(dynamic_table(image, DT_SYMTAB), index * sizeof(symbol), sizeof(symbol));
    if (entry.size == sizeof(symbol))
        memcpy(&symbol, entry.bytes, sizeof(symbol));
    size_t size = strlen(name) + 1;
    struct span text = span_slice(dynamic_table(image, DT_STRTAB), symbol.st_name, size);
    if (symbol.st_shndx == SHN_UNDEF || text.size != size || memcmp(text.bytes, name, size) != 0)
        return (struct export){0};
    bool is_thread_local = ELF64_ST_TYPE(symbol.st_info) == STT_TLS;
    return (struct export){symbol.st_value + is_thread_local, symbol.st_size, index,
                           is_thread_local};
}

/* The table has four counts, a Bloom filter, the buckets, and a hash for each defined symbol. */
struct export image_export(const struct image *image, const char *name)
{
    struct span table = dynamic_table(image, DT_GNU_HASH);
    uint64_t bucket_count = span_uint(table, 0, 4), first = span_uint(table, 4, 4);
    uint64_t buckets_at = 16 + 8 * span_uint(table, 8, 4), hash = elf_gnu_hash(name);
    struct span chains = span_from(table, buckets_at + 4 * bucket_count);
    uint64_t index = bucket_count ? span_uint(table, buckets_at + 4 * (hash % bucket_count), 4) : 0;
    for (; index && index >= first && 4 * (index - first) < chains.size; index++) {
        uint64_t link = span_uint(chains, 4 * (index - first), 4);
        struct export found =
            (link | 1) == (hash | 1) ? export_at(image, index, name) : (struct export){0};
        if (found.elf_vaddr || (link & 1))
            return found;
    }
    return (struct export){0};
}

uint64_t image_got_slot(const struct image *image, const char *name)
{
    uint64_t type = image->machine == EM_X86_64 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT;
    struct span table =
        span_slice(dynamic_table(image, DT_RELA), 0, image_dynamic_value(image, DT_RELASZ));
    for (size_t at = 0; at < table.size; at += sizeof(Elf64_Rela)) {
        uint64_t info = span_uint(table, at + offsetof(Elf64_Rela, r_info), 8);
        if (ELF64_R_TYPE(info) == type && export_at(image, ELF64_R_SYM(info), name).elf_vaddr)
            return span_uint(table, at + offsetof(Elf64_Rela, r_offset), 8);
    }
    return 0;
}

struct file_range image_code_range(const struct image *image, uint64_t elf_vaddr, uint64_t size)
{
    const struct table_segment *segment =
        segment_at_vaddr(image->segments, image->segment_count, elf_vaddr);
    if (!segment)
        return (struct file_range){0};
    uint64_t distance = elf_vaddr - segment->elf_vaddr;
    return (struct file_range){(uint32_t)(segment->file_offset + distance),
                               (uint32_t)MIN(size, segment->size - distance)};
}

struct operands code_operands(const struct image *image, struct region code)
{
    struct operands operands = {0};
    code.span = span_slice(code.span, 0, MAX_OPERAND_CODE_BYTES);
    if (image->machine == EM_X86_64)
        x86_64_operands(code, &operands);
    else if (image->machine == EM_AARCH64)
        aarch64_operands(code, &operands);
    return operands;
}

struct region export_code(const struct image *image, struct export function)
{
    return (struct region){function.elf_vaddr,
                           span_slice(image_bytes(image, function.elf_vaddr), 0, function.size)};
}

struct operands export_operands(const struct image *image, const char *function)
{
    return code_operands(image, export_code(image, image_export(image, function)));
}
