#include "probes/code.h"

#define VERSION_INDEX_MASK 0x7fff

/* The names of the symbol versions that the file defines, by index. */
static GHashTable *read_versions(const struct code *code)
{
    GHashTable *versions = g_hash_table_new(NULL, NULL);
    struct span all = image_find_section(&code->image, ".gnu.version_d").region.span;
    for (uint64_t at = 0, next = 1; next && at < all.size; at += next) {
#define FIELD(name) span_uint(all, at + offsetof(GElf_Verdef, name), sizeof((GElf_Verdef){0}.name))
        const char *name = name_source_string(code->source.parts[PART_DYNSTR],
                                              span_uint(all, at + FIELD(vd_aux), 4));
        if (!(FIELD(vd_flags) & VER_FLG_BASE))
            g_hash_table_insert(versions, GSIZE_TO_POINTER(FIELD(vd_ndx)), (void *)name);
        next = FIELD(vd_next);
#undef FIELD
    }
    return versions;
}

static void add_symbols(struct code *code, enum name_part symbols, enum name_part strings)
{
    g_autoptr(GHashTable) versions = read_versions(code);
    GElf_Sym raw;
    for (int i = 0; gelf_getsym(code->source.parts[symbols], i, &raw); i++) {
        int type = GELF_ST_TYPE(raw.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || raw.st_shndx == SHN_UNDEF ||
            !segment_at_vaddr(code->image.segments, code->image.segment_count, raw.st_value))
            continue;
        struct code_symbol symbol = {name_source_string(code->source.parts[strings], raw.st_name),
                                     "", raw.st_value, raw.st_size, type == STT_GNU_IFUNC};
        /* .symtab writes a version after the name, and .dynsym in a table of its own. */
        const char *at = strchr(symbol.name, '@');
        GElf_Versym index;
        if (at) {
            symbol.name = g_string_chunk_insert_len(code->names, symbol.name, at - symbol.name);
            symbol.version = at + strspn(at, "@");
        } else if (symbols == PART_DYNSYM &&
                   gelf_getversym(code->source.parts[PART_VERSYM], i, &index)) {
            symbol.version =
                g_hash_table_lookup(versions, GSIZE_TO_POINTER(index & VERSION_INDEX_MASK)) ?: "";
        }
        g_array_append_val(code->symbols, symbol);
    }
}

struct code *code_open(Elf *elf, GError **error)
{
    autoptr(code) code = g_new0(struct code, 1);
    code->symbols = g_array_new(false, false, sizeof(struct code_symbol));
    code->names = g_string_chunk_new(4096);
    if (!image_open(&code->image, elf, error))
        return NULL;
    uint16_t machine = code->image.machine;
    if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64) {
        error_set(error, UNSPOOL_ERROR_FAILED, "it is built for another architecture");
        return NULL;
    }
    code->convention = machine == EM_AARCH64 ? &convention_aarch64 : &convention_x86_64;
    name_source_find(elf, &code->source);
    add_symbols(code, PART_SYMTAB, PART_STRTAB);
    add_symbols(code, PART_DYNSYM, PART_DYNSTR);
    return g_steal_pointer(&code);
}

void code_close(struct code *code)
{
    g_array_unref(code->symbols);
    g_string_chunk_free(code->names);
    g_clear_pointer(&code->table, g_bytes_unref);
    g_clear_pointer(&code->relocated, g_hash_table_unref);
    g_free(code);
}

const struct code_symbol *code_symbol_at(const struct code *code, uint64_t elf_vaddr)
{
    const struct code_symbol *innermost = NULL;
    for (guint i = 0; i < code->symbols->len; i++) {
        const struct code_symbol *symbol = code_symbol(code, i);
        if (elf_vaddr - symbol->elf_vaddr < symbol->size &&
            (!innermost || symbol->elf_vaddr > innermost->elf_vaddr))
            innermost = symbol;
    }
    return innermost;
}

static bool find_unnamed(struct code *code, uint64_t elf_vaddr, uint64_t *start_vaddr,
                         uint64_t *size)
{
    if (!code->table)
        code->table = table_build(code->image.elf, NULL, NULL) ?: g_bytes_new(NULL, 0);
    /* What table_build() makes needs no check. */
    const struct table *table = g_bytes_get_data(code->table, NULL);
    if (!table || !table_function_start(table, elf_vaddr, start_vaddr))
        return false;
    *size = 1;
    for (uint64_t start;
         table_function_start(table, *start_vaddr + *size, &start) && start == *start_vaddr;)
        ++*size;
    return true;
}

struct region code_function_at(struct code *code, uint64_t elf_vaddr)
{
    if (!segment_at_vaddr(code->image.segments, code->image.segment_count, elf_vaddr))
        return (struct region){0};
    const struct code_symbol *symbol = code_symbol_at(code, elf_vaddr);
    uint64_t start_vaddr = symbol ? symbol->elf_vaddr : 0, size = symbol ? symbol->size : 0;
    if (!symbol && !find_unnamed(code, elf_vaddr, &start_vaddr, &size))
        return (struct region){0};
    return (struct region){start_vaddr,
                           span_slice(image_bytes(&code->image, start_vaddr), 0, size)};
}

void code_decode(const struct code *code, struct region region, GArray *operations)
{
    if (code->image.machine == EM_AARCH64)
        operations_aarch64(region, operations);
    else
        operations_x86(&code->image, region, operations);
}

uint64_t code_file_offset(const struct code *code, uint64_t elf_vaddr)
{
    struct span bytes = image_bytes(&code->image, elf_vaddr);
    return bytes.size ? (uint64_t)(bytes.bytes - code->image.file.bytes) : 0;
}

static void read_relocations(const struct name_source *source, enum name_part part,
                             GHashTable *values)
{
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(source->parts[part], i, &relocation); i++) {
        int index = (int)GELF_R_SYM(relocation.r_info);
        GElf_Sym symbol = {0};
        bool is_ours = !index || (gelf_getsym(source->parts[PART_DYNSYM], index, &symbol) &&
                                  symbol.st_shndx != SHN_UNDEF);
        uint64_t value = is_ours ? symbol.st_value + (uint64_t)relocation.r_addend : 0;
        g_hash_table_insert(values, GSIZE_TO_POINTER(relocation.r_offset), GSIZE_TO_POINTER(value));
    }
}

uint64_t code_pointer_at(struct code *code, uint64_t elf_vaddr)
{
    if (!code->relocated) {
        code->relocated = g_hash_table_new(NULL, NULL);
        read_relocations(&code->source, PART_GOT_RELOCATIONS, code->relocated);
        read_relocations(&code->source, PART_PLT_RELOCATIONS, code->relocated);
    }
    void *value;
    if (g_hash_table_lookup_extended(code->relocated, GSIZE_TO_POINTER(elf_vaddr), NULL, &value))
        return GPOINTER_TO_SIZE(value);
    return span_uint(image_bytes(&code->image, elf_vaddr), 0, code->image.pointer_size);
}
