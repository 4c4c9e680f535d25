#include "binaries/names_source.h"

#include <string.h>

static const char *const section_names[PART_COUNT] = {
    [PART_MINI_DEBUG_INFO] = ".gnu_debugdata",
    [PART_DEBUGLINK] = ".gnu_debuglink",

    [PART_PLT_RELOCATIONS] = ".rela.plt",
    [PART_GOT_RELOCATIONS] = ".rela.dyn",
    [PART_PLT] = ".plt",
    [PART_PLT_SEC] = ".plt.sec",
    [PART_PLT_GOT] = ".plt.got",
    [PART_IPLT] = ".iplt",
};

const char *name_source_string(const Elf_Data *strings, uint64_t offset)
{
    const char *bytes = strings ? strings->d_buf : NULL;
    return bytes && offset < strings->d_size && !bytes[strings->d_size - 1] ? bytes + offset : "";
}

static void take_section(struct name_source *source, enum name_part part, Elf_Scn *section)
{
    GElf_Shdr header;
    Elf_Data *data = gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf || !data->d_size)
        return;
    source->parts[part] = data;
    source->facts.part_vaddrs[part] = header.sh_addr;
}

static void find_in_sections(struct name_source *source)
{
    Elf *elf = source->elf;
    size_t name_table;
    if (elf_getshdrstrndx(elf, &name_table) != 0)
        return;
    GElf_Shdr header;
    size_t code_sections = 0;
    for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
        if (header.sh_flags & SHF_EXECINSTR && code_sections < MAX_CODE_SECTIONS)
            source->facts.code_section_ends[code_sections++] = header.sh_addr + header.sh_size;
        if (header.sh_type == SHT_NOBITS)
            continue;
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) {
            bool dynamic = header.sh_type == SHT_DYNSYM;
            take_section(source, dynamic ? PART_DYNSYM : PART_SYMTAB, section);
            take_section(source, dynamic ? PART_DYNSTR : PART_STRTAB,
                         elf_getscn(elf, header.sh_link));
        }
        if (header.sh_type == SHT_GNU_versym)
            take_section(source, PART_VERSYM, section);

        const char *name = elf_strptr(elf, name_table, header.sh_name) ?: "";
        if (g_str_equal(name, ".debug_info") || g_str_equal(name, ".zdebug_info"))
            source->facts.dwarf_bytes = header.sh_size;
        for (int part = 0; part < PART_COUNT; part++)
            if (g_strcmp0(name, section_names[part]) == 0)
                take_section(source, part, section);
    }
}

/* At most @size bytes of what is loaded at @elf_vaddr. */
static Elf_Data *loaded_data(Elf *elf, uint64_t elf_vaddr, uint64_t size, Elf_Type type)
{
    GElf_Phdr segment;
    for (int i = 0; elf_vaddr && size && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t skip = elf_vaddr - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && skip < segment.p_filesz)
            return elf_getdata_rawchunk(elf, (int64_t)(segment.p_offset + skip),
                                        MIN(size, segment.p_filesz - skip), type);
    }
    return NULL;
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t count_by_hash(Elf *elf, uint64_t hash_vaddr)
{
    Elf_Data *table = loaded_data(elf, hash_vaddr, 8, ELF_T_WORD);
    return table && table->d_size == 8 ? ((const uint32_t *)table->d_buf)[1] : 0;
}

static uint64_t count_by_gnu_hash(Elf *elf, uint64_t hash_vaddr)
{
    Elf_Data *table = loaded_data(elf, hash_vaddr, UINT32_MAX, ELF_T_WORD);
    if (!table || table->d_size < 16)
        return 0;
    const uint32_t *words = table->d_buf;
    uint64_t word_count = table->d_size / 4;
    uint64_t first_hashed = words[1];
    uint64_t buckets = 4 + words[2] * (gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT) / 4);
    uint64_t chains = buckets + words[0];
    uint64_t last = first_hashed;
    for (uint64_t i = buckets; i < chains && i < word_count; i++)
        last = MAX(last, words[i]);
    for (uint64_t i = chains + last - first_hashed; i < word_count && !(words[i] & 1); i++)
        last++;
    return last + 1;
}

static uint64_t dynamic_value(Elf_Data *dynamic, int64_t tag)
{
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

static void find_in_dynamic(struct name_source *source, Elf_Data *dynamic)
{
    Elf *elf = source->elf;
    uint64_t count = count_by_hash(elf, dynamic_value(dynamic, DT_HASH))
                         ?: count_by_gnu_hash(elf, dynamic_value(dynamic, DT_GNU_HASH));
    source->parts[PART_DYNSYM] =
        loaded_data(elf, dynamic_value(dynamic, DT_SYMTAB),
                    gelf_fsize(elf, ELF_T_SYM, count, EV_CURRENT), ELF_T_SYM);
    source->parts[PART_DYNSTR] = loaded_data(elf, dynamic_value(dynamic, DT_STRTAB),
                                             dynamic_value(dynamic, DT_STRSZ), ELF_T_BYTE);
    source->parts[PART_VERSYM] =
        loaded_data(elf, dynamic_value(dynamic, DT_VERSYM), 2 * count, ELF_T_HALF);
}

static void find_in_segments(struct name_source *source)
{
    Elf_Data *dynamic = NULL;
    GElf_Phdr segment;
    source->facts.code_start = UINT64_MAX;
    for (int i = 0; gelf_getphdr(source->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X)) {
            source->facts.code_start = MIN(source->facts.code_start, segment.p_vaddr);
            source->facts.code_end = MAX(source->facts.code_end, segment.p_vaddr + segment.p_memsz);
        }
        if (segment.p_type == PT_DYNAMIC && !dynamic)
            dynamic = elf_getdata_rawchunk(source->elf, (int64_t)segment.p_offset, segment.p_filesz,
                                           ELF_T_DYN);
    }
    /* A debug file has sections, and may keep program headers that point at other bytes. */
    if (!elf_nextscn(source->elf, NULL))
        find_in_dynamic(source, dynamic);
    else if (source->parts[PART_GOT_RELOCATIONS])
        source->facts.first_got_relocation =
            MIN(dynamic_value(dynamic, DT_RELACOUNT),
                source->parts[PART_GOT_RELOCATIONS]->d_size / sizeof(GElf_Rela));
}

void name_source_find(Elf *elf, struct name_source *source)
{
    *source = (struct name_source){.elf = elf};
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return;
    source->facts.machine = header.e_machine;
    source->facts.elf_class = header.e_ident[EI_CLASS];
    find_in_sections(source);
    find_in_segments(source);

    struct image image;
    if (!image_open(&image, elf, NULL) || !go_pclntab_find(&image, &source->go))
        source->go = (struct go_pclntab){0};
    source->facts.go_text_vaddr = source->go.text_vaddr;
}
