#include "binaries/saved_names.h"

#include "binaries/names_choice.h"
#include "binaries/vicinity.h"

#include <lzma.h>
#include <string.h>

#define NAMES_MAGIC 0x314d414e /* "NAM1": the last character is the version */
#define MAX_STRING_BYTES (512 << 20)
#define MAX_MINI_DEBUG_INFO_BYTES (128 << 20)

/* The strings start with the debuglink. */
struct names_header {
    uint32_t magic;
    uint32_t count;
    uint32_t flags;
    uint32_t debuglink_crc;
};

struct name_range {
    uint64_t elf_vaddr;
    uint32_t size; /* 0 if the symbol has none */
    uint32_t name;
};

static uint32_t flags_of(const struct name_source *source)
{
    return (source->facts.dwarf_bytes ? NAMES_HAS_DWARF : 0) |
           (source->go.function_count ? NAMES_HAS_GO_TABLE : 0);
}

uint32_t saved_names_digest(Elf *elf, XXH3_state_t *digest)
{
    struct name_source source;
    name_source_find(elf, &source);
    XXH3_128bits_update(digest, &(uint32_t){NAMES_MAGIC}, sizeof(uint32_t));
    XXH3_128bits_update(digest, &source.facts, sizeof source.facts);
    for (int part = 0; part < PART_COUNT; part++) {
        const Elf_Data *data = source.parts[part];
        size_t size = data ? data->d_size : 0;
        size_t skip = part == PART_GOT_RELOCATIONS ? source.facts.first_got_relocation : 0;
        skip *= sizeof(GElf_Rela);
        XXH3_128bits_update(digest, &size, sizeof size);
        if (data)
            XXH3_128bits_update(digest, (const char *)data->d_buf + skip, size - skip);
    }
    XXH3_128bits_update(digest, source.go.whole.span.bytes, source.go.whole.span.size);
    return flags_of(&source);
}

struct gathering {
    GArray *candidates;
    const struct vicinity *near; /* NULL to take all */
    bool lists_statics;
};

static bool may_name_code(const struct name_source *source, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_value < source->facts.code_start ||
        symbol->st_value >= source->facts.code_end || symbol->st_size > UINT32_MAX)
        return false;
    /* Assembly often leaves the type out. */
    return type == STT_NOTYPE ? symbol->st_shndx != SHN_ABS
                              : type == STT_FUNC || type == STT_GNU_IFUNC;
}

/* A PLT stub anywhere may be named after an indirect function. */
static bool is_wanted(const struct gathering *gathering, const GElf_Sym *symbol)
{
    return !gathering->near || GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
           vicinity_meets(gathering->near, symbol->st_value, symbol->st_size);
}

static void add_symbols(struct gathering *gathering, const struct name_source *source, bool dynamic)
{
    Elf_Data *symbols = source->parts[dynamic ? PART_DYNSYM : PART_SYMTAB];
    const Elf_Data *strings = source->parts[dynamic ? PART_DYNSTR : PART_STRTAB];
    uint64_t thumb_bit = source->facts.machine == EM_ARM;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (!may_name_code(source, &symbol))
            continue;
        gathering->lists_statics |= symbol.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC);
        if (!is_wanted(gathering, &symbol))
            continue;
        const char *name = name_source_string(strings, symbol.st_name);
        /* $x and .L1 are the assembler's own marks. */
        if (GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE && (*name == '$' || *name == '.'))
            continue;
        GElf_Versym version = 0;
        if (dynamic)
            gelf_getversym(source->parts[PART_VERSYM], i, &version);
        int binding = GELF_ST_BIND(symbol.st_info);
        int demerits = DEMERIT_SYMBOL | (symbol.st_size ? 0 : DEMERIT_NO_SIZE) |
                       (GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE ? DEMERIT_NO_TYPE : 0) |
                       (binding == STB_LOCAL ? DEMERIT_LOCAL : 0) |
                       (version & 0x8000 ? DEMERIT_OLD_VERSION : 0) |
                       (binding == STB_WEAK ? DEMERIT_WEAK : 0);
        candidates_add(gathering->candidates,
                       (struct candidate){.elf_vaddr = symbol.st_value & ~thumb_bit,
                                          .size = (uint32_t)symbol.st_size,
                                          .name = name,
                                          .demerits = (uint16_t)demerits});
    }
}

static void add_go_functions(GArray *candidates, const struct go_pclntab *table)
{
    struct go_function function;
    for (uint32_t i = 0; i < table->function_count; i++)
        if (go_function_at(table, i, &function))
            candidates_add(
                candidates,
                (struct candidate){.elf_vaddr = function.start_vaddr,
                                   .name = function.name,
                                   .size = (uint32_t)(function.end_vaddr - function.start_vaddr)});
}

/* MiniDebugInfo is an xz-compressed ELF file with the symbols that .dynsym lacks. */
static GByteArray *inflate_mini_debug_info(const Elf_Data *packed)
{
    g_autoptr(GByteArray) image = g_byte_array_new();
    lzma_stream stream = {.next_in = packed->d_buf, .avail_in = packed->d_size};
    lzma_ret result = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO_BYTES, 0);
    while (result == LZMA_OK && image->len < MAX_MINI_DEBUG_INFO_BYTES) {
        g_byte_array_set_size(image, MAX(2 * image->len, 1 << 16));
        stream.next_out = image->data + stream.total_out;
        stream.avail_out = image->len - stream.total_out;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    g_byte_array_set_size(image, (guint)stream.total_out);
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? g_steal_pointer(&image) : NULL;
}

/* The section holds a name, padding and the debug file's CRC-32. */
static const char *read_debuglink(const Elf_Data *section, uint32_t *crc)
{
    if (!section || section->d_size < 8 || !memchr(section->d_buf, 0, section->d_size - 4))
        return "";
    memcpy(crc, (const char *)section->d_buf + section->d_size - 4, sizeof *crc);
    return section->d_buf;
}

struct output {
    byte_sink sink;
    void *context;
};

static size_t spelled_size(const struct candidate *candidate)
{
    return candidate->name_length + (candidate->suffix ? strlen(candidate->suffix) : 0) + 1;
}

static bool write_block(const GArray *candidates, const struct name_source *source,
                        struct output to, GError **error)
{
    const struct candidate *all = (const struct candidate *)candidates->data;
    struct names_header header = {
        .magic = NAMES_MAGIC,
        .count = candidates->len,
        .flags = flags_of(source),
    };
    const char *debuglink = read_debuglink(source->parts[PART_DEBUGLINK], &header.debuglink_crc);
    size_t strings_size = strlen(debuglink) + 1;
    for (guint i = 0; i < header.count; i++)
        strings_size += spelled_size(&all[i]);
    if (strings_size > MAX_STRING_BYTES)
        return fail(error, "its function names take more than %d MiB", MAX_STRING_BYTES >> 20);

    to.sink(&header, sizeof header, to.context);
    size_t name = strlen(debuglink) + 1;
    for (guint i = 0; i < header.count; name += spelled_size(&all[i++]))
        to.sink(&(struct name_range){all[i].elf_vaddr, all[i].size, (uint32_t)name},
                sizeof(struct name_range), to.context);
    to.sink(debuglink, strlen(debuglink) + 1, to.context);
    for (guint i = 0; i < header.count; i++) {
        __builtin_prefetch(all[MIN(i + 8, header.count - 1)].name);
        to.sink(all[i].name, all[i].name_length, to.context);
        to.sink(all[i].suffix ?: "", spelled_size(&all[i]) - all[i].name_length, to.context);
    }
    return true;
}

static bool build(Elf *elf, const uint64_t *elf_vaddrs, size_t count, struct output to,
                  GError **error)
{
    struct name_source source;
    name_source_find(elf, &source);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    struct vicinity near = {0};
    if (count)
        vicinity_init(&near, elf_vaddrs, count, MAX_LABEL_REACH_BYTES);
    struct gathering gathering = {candidates, count ? &near : NULL, false};
    add_symbols(&gathering, &source, false);
    add_symbols(&gathering, &source, true);
    add_go_functions(candidates, &source.go);

    const Elf_Data *packed = source.parts[PART_MINI_DEBUG_INFO];
    g_autoptr(GByteArray) image = packed ? inflate_mini_debug_info(packed) : NULL;
    Elf *mini_elf = image ? elf_memory((char *)image->data, image->len) : NULL;
    if (mini_elf) {
        struct name_source mini;
        name_source_find(mini_elf, &mini);
        mini.facts = source.facts;
        add_symbols(&gathering, &mini, false);
    }

    g_free(near.counts);
    bool is_enough = !count || !candidates_need_aliases(candidates);
    if (is_enough)
        candidates_settle(candidates, &source, gathering.lists_statics);
    bool is_built =
        is_enough ? write_block(candidates, &source, to, error) : build(elf, NULL, 0, to, error);
    elf_end(mini_elf);
    return is_built;
}

bool saved_names_write(Elf *elf, byte_sink sink, void *context, GError **error)
{
    return build(elf, NULL, 0, (struct output){sink, context}, error);
}

void append_to_array(const void *bytes, size_t size, void *array)
{
    g_byte_array_append(array, bytes, (guint)size);
}

GBytes *saved_names_build_near(Elf *elf, const uint64_t *elf_vaddrs, size_t count, GError **error)
{
    g_autoptr(GByteArray) block = g_byte_array_new();
    return build(elf, elf_vaddrs, count, (struct output){append_to_array, block}, error)
               ? g_byte_array_free_to_bytes(g_steal_pointer(&block))
               : NULL;
}

GBytes *saved_names_build(Elf *elf, GError **error)
{
    return saved_names_build_near(elf, NULL, 0, error);
}

bool saved_names_open(struct saved_names *names, const void *bytes, size_t size, GError **error)
{
    const struct names_header *header = bytes;
    if (size <= sizeof *header || header->magic != NAMES_MAGIC ||
        size - sizeof *header <= header->count * sizeof(struct name_range) ||
        ((const char *)bytes)[size - 1] != '\0')
        return fail(error, "its saved names are damaged");

    const struct name_range *ranges = (const struct name_range *)(header + 1);
    const char *strings = (const char *)(ranges + header->count);
    *names = (struct saved_names){
        .ranges = ranges,
        .count = header->count,
        .strings = strings,
        .strings_size = (size_t)((const char *)bytes + size - strings),
        .flags = header->flags,
        .debuglink = strings,
        .debuglink_crc = header->debuglink_crc,
    };
    return true;
}

/* The last range that starts at or before @elf_vaddr, or NULL. */
static const struct name_range *range_before(const struct saved_names *names, uint64_t elf_vaddr)
{
    size_t low = 0, high = names->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (names->ranges[middle].elf_vaddr <= elf_vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &names->ranges[low - 1] : NULL;
}

const char *saved_names_find(const struct saved_names *names, uint64_t elf_vaddr,
                             uint64_t function_vaddr)
{
    const struct name_range *range = range_before(names, elf_vaddr);
    if (range && elf_vaddr - range->elf_vaddr >= range->size) {
        range = range_before(names, function_vaddr);
        if (range && (range->size || range->elf_vaddr != function_vaddr))
            return NULL;
    }
    return range && range->name < names->strings_size ? names->strings + range->name : NULL;
}
