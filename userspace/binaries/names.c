#include "binaries/names.h"

#include "binaries/names_source.h"

#include <lzma.h>
#include <string.h>

#define NAMES_MAGIC 0x314d414e /* "NAM1": the last character is the version */
#define MAX_NAME_BYTES UINT16_MAX
#define MAX_LABEL_REACH_BYTES 1024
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

/* What speaks against an alias, gravest first. */
enum demerit {
    /* Stubs and Go functions have better names than theirs: malloc$plt, runtime.goexit.abi0. */
    DEMERIT_SYMBOL = 1 << 13,
    DEMERIT_NO_SIZE = 1 << 12,
    DEMERIT_NO_TYPE = 1 << 11,
    DEMERIT_LOCAL = 1 << 10,
    DEMERIT_OLD_VERSION = 1 << 9,
    DEMERIT_UNDERSCORE = 1 << 1, /* for each leading one */
    DEMERIT_WEAK = 1,
};

struct candidate {
    uint64_t elf_vaddr;
    const char *name;
    const char *suffix; /* to follow the name, or NULL */
    uint32_t size;
    uint16_t name_length; /* without the version */
    uint16_t demerits;
};

void names_digest(Elf *elf, XXH3_state_t *digest)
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
}

static void add_candidate(GArray *candidates, struct candidate candidate)
{
    const char *name = candidate.name;
    size_t length = strnlen(name, MAX_NAME_BYTES);
    /* In .symtab the version is part of the name: @@ is the default, @ an old one. */
    const char *version = memchr(name, '@', length);
    if (version && version[1] != '@')
        candidate.demerits |= DEMERIT_OLD_VERSION;
    candidate.name_length = (uint16_t)(version ? (size_t)(version - name) : length);
    for (size_t i = 0; i < 8 && name[i] == '_'; i++)
        candidate.demerits += DEMERIT_UNDERSCORE;
    if (!(candidate.demerits & DEMERIT_SYMBOL))
        candidate.demerits = 0;
    if (candidate.name_length)
        g_array_append_val(candidates, candidate);
}

static bool names_code(const struct name_source *source, const GElf_Sym *symbol, const char *name)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_value < source->facts.code_start ||
        symbol->st_value >= source->facts.code_end || symbol->st_size > UINT32_MAX)
        return false;
    /* Assembly often leaves the type out. $x and .L1 are the assembler's own marks. */
    if (type == STT_NOTYPE)
        return symbol->st_shndx != SHN_ABS && *name != '$' && *name != '.';
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static void add_symbols(GArray *candidates, const struct name_source *source, bool dynamic)
{
    Elf_Data *symbols = source->parts[dynamic ? PART_DYNSYM : PART_SYMTAB];
    const Elf_Data *strings = source->parts[dynamic ? PART_DYNSTR : PART_STRTAB];
    uint64_t thumb_bit = source->facts.machine == EM_ARM;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = name_source_string(strings, symbol.st_name);
        if (!names_code(source, &symbol, name))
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
        add_candidate(candidates, (struct candidate){.elf_vaddr = symbol.st_value & ~thumb_bit,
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
            add_candidate(candidates, (struct candidate){.elf_vaddr = function.start_vaddr,
                                                         .name = function.name,
                                                         .size = (uint32_t)(function.end_vaddr -
                                                                            function.start_vaddr)});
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

static int compare_addresses(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->demerits != b->demerits)
        return a->demerits < b->demerits;
    if (a->name_length != b->name_length)
        return a->name_length < b->name_length;
    return memcmp(a->name, b->name, a->name_length) < 0;
}

static void *name_key(const char *name, size_t length)
{
    return GSIZE_TO_POINTER(XXH3_64bits(name, length));
}

/*
 * Keeps the best alias at each address, and gives overlaps to the symbol that starts first.
 * Notes in @public_names, unless it is NULL, what replaced each internal alias.
 */
static void choose_candidates(GArray *candidates, GHashTable *public_names)
{
    struct candidate *all = (struct candidate *)candidates->data;
    uint64_t covered_end = 0;
    guint kept = 0;
    for (guint i = 0; i < candidates->len;) {
        guint first = i;
        struct candidate best = all[i];
        while (++i < candidates->len && all[i].elf_vaddr == best.elf_vaddr)
            if (is_better(&all[i], &best))
                best = all[i];
        for (guint alias = first; public_names && alias < i; alias++)
            if (all[alias].name[0] == '_' && all[alias].name[1] == '_' &&
                all[alias].name != best.name)
                g_hash_table_insert(public_names, name_key(all[alias].name, all[alias].name_length),
                                    (void *)best.name);
        uint64_t end = best.elf_vaddr + best.size;
        if (best.elf_vaddr < covered_end && end <= covered_end)
            continue;
        best.elf_vaddr = MAX(best.elf_vaddr, covered_end);
        best.size = (uint32_t)(end - best.elf_vaddr);
        covered_end = end;
        all[kept++] = best;
    }
    candidates->len = kept;
}

/* A compiler names a function's parts after an internal alias: __libc_malloc.cold is malloc's. */
static void rename_parts(GArray *candidates, GHashTable *public_names)
{
    for (guint i = 0; i < candidates->len; i++) {
        struct candidate *part = &g_array_index(candidates, struct candidate, i);
        const char *dot = memchr(part->name, '.', part->name_length);
        const char *name = dot && !part->name[part->name_length]
                               ? g_hash_table_lookup(
                                     public_names, name_key(part->name, (size_t)(dot - part->name)))
                               : NULL;
        if (name) {
            part->name = name;
            part->name_length = (uint16_t)MIN(strcspn(name, "@"), MAX_NAME_BYTES);
            part->suffix = dot;
        }
    }
}

static bool lists_static_functions(const GArray *candidates)
{
    const unsigned mask = DEMERIT_LOCAL | DEMERIT_NO_TYPE;
    for (guint i = 0; i < candidates->len; i++)
        if ((g_array_index(candidates, struct candidate, i).demerits & mask) == DEMERIT_LOCAL)
            return true;
    return false;
}

/*
 * Start-up code such as _start and _init has neither sizes nor CFI. In a table that lists every
 * function, the few bytes from such a label to the next symbol of its section can only be its own.
 */
static void size_labels(GArray *candidates, const struct name_source *source)
{
    struct candidate *all = (struct candidate *)candidates->data;
    for (guint i = 0; i < candidates->len; i++) {
        if (all[i].size)
            continue;
        uint64_t end = i + 1 < candidates->len ? all[i + 1].elf_vaddr : UINT64_MAX;
        for (size_t section = 0; section < MAX_CODE_SECTIONS; section++)
            if (source->facts.code_section_ends[section] > all[i].elf_vaddr)
                end = MIN(end, source->facts.code_section_ends[section]);
        if (end - all[i].elf_vaddr <= MAX_LABEL_REACH_BYTES)
            all[i].size = (uint32_t)(end - all[i].elf_vaddr);
    }
}

/* Both are in order of address, and @candidates stays so. */
static void merge_candidates(GArray *candidates, const GArray *more)
{
    guint left = candidates->len;
    g_array_set_size(candidates, left + more->len);
    struct candidate *all = (struct candidate *)candidates->data;
    for (guint right = more->len; right > 0;) {
        const struct candidate *last = &g_array_index(more, struct candidate, right - 1);
        guint end = left + right - 1;
        bool is_own = left > 0 && all[left - 1].elf_vaddr > last->elf_vaddr;
        all[end] = is_own ? all[--left] : *last;
        right -= !is_own;
    }
}

static void add_plt_stubs(GArray *candidates, const struct name_source *source)
{
    g_autoptr(GArray) stubs = name_source_plt_stubs(source);
    g_autoptr(GArray) named = g_array_new(false, false, sizeof(struct candidate));
    for (guint i = 0; i < stubs->len; i++) {
        struct plt_stub stub = g_array_index(stubs, struct plt_stub, i);
        struct candidate resolver = {.elf_vaddr = stub.resolver_vaddr};
        guint index;
        if (!stub.name && g_array_binary_search(candidates, &resolver, compare_addresses, &index))
            stub.name = g_array_index(candidates, struct candidate, index).name;
        add_candidate(named, (struct candidate){.elf_vaddr = stub.elf_vaddr,
                                                .size = stub.size,
                                                .name = stub.name ?: "",
                                                .suffix = "@plt"});
    }
    g_array_sort(named, compare_addresses);
    merge_candidates(candidates, named);
}

/* The section holds a name, padding and the debug file's CRC-32. */
static const char *read_debuglink(const Elf_Data *section, uint32_t *crc)
{
    if (!section || section->d_size < 8 || !memchr(section->d_buf, 0, section->d_size - 4))
        return "";
    memcpy(crc, (const char *)section->d_buf + section->d_size - 4, sizeof *crc);
    return section->d_buf;
}

static GBytes *write_block(const GArray *candidates, const struct name_source *source,
                           GError **error)
{

    const struct candidate *all = (const struct candidate *)candidates->data;
    struct names_header header = {
        .magic = NAMES_MAGIC,
        .count = candidates->len,
        .flags = (source->facts.dwarf_bytes ? NAMES_HAS_DWARF : 0) |
                 (source->go.function_count ? NAMES_HAS_GO_TABLE : 0),
    };
    const char *debuglink = read_debuglink(source->parts[PART_DEBUGLINK], &header.debuglink_crc);
    size_t strings_size = strlen(debuglink) + 1;
    for (guint i = 0; i < header.count; i++)
        strings_size += all[i].name_length + strlen(all[i].suffix ?: "") + 1;
    if (strings_size > MAX_STRING_BYTES) {
        error_set(error, UNSPOOL_ERROR_FAILED, "its function names take more than %d MiB",
                  MAX_STRING_BYTES >> 20);
        return NULL;
    }

    size_t size = sizeof header + header.count * sizeof(struct name_range) + strings_size;
    struct names_header *block = g_malloc(size);
    *block = header;
    struct name_range *ranges = (struct name_range *)(block + 1);
    char *strings = (char *)(ranges + header.count);
    char *end = g_stpcpy(strings, debuglink) + 1;
    for (guint i = 0; i < header.count; i++) {
        ranges[i] = (struct name_range){all[i].elf_vaddr, all[i].size, (uint32_t)(end - strings)};
        end = mempcpy(end, all[i].name, all[i].name_length);
        end = g_stpcpy(end, all[i].suffix ?: "") + 1;
    }
    return g_bytes_new_take(block, size);
}

GBytes *names_build(Elf *elf, GError **error)
{
    struct name_source source;
    name_source_find(elf, &source);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    add_symbols(candidates, &source, false);
    add_symbols(candidates, &source, true);
    add_go_functions(candidates, &source.go);

    const Elf_Data *packed = source.parts[PART_MINI_DEBUG_INFO];
    g_autoptr(GByteArray) image = packed ? inflate_mini_debug_info(packed) : NULL;
    Elf *mini_elf = image ? elf_memory((char *)image->data, image->len) : NULL;
    if (mini_elf) {
        struct name_source mini;
        name_source_find(mini_elf, &mini);
        mini.facts = source.facts;
        add_symbols(candidates, &mini, false);
    }

    g_autoptr(GHashTable) public_names = g_hash_table_new(NULL, NULL);
    g_array_sort(candidates, compare_addresses);
    choose_candidates(candidates, public_names);
    rename_parts(candidates, public_names);
    add_plt_stubs(candidates, &source);
    choose_candidates(candidates, NULL);
    if (lists_static_functions(candidates))
        size_labels(candidates, &source);
    GBytes *block = write_block(candidates, &source, error);
    elf_end(mini_elf);
    return block;
}

bool names_open(struct names *names, const void *bytes, size_t size, GError **error)
{
    const struct names_header *header = bytes;
    if (size <= sizeof *header || header->magic != NAMES_MAGIC ||
        size - sizeof *header <= header->count * sizeof(struct name_range) ||
        ((const char *)bytes)[size - 1] != '\0')
        return fail(error, "its saved names are damaged");

    const struct name_range *ranges = (const struct name_range *)(header + 1);
    const char *strings = (const char *)(ranges + header->count);
    *names = (struct names){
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
static const struct name_range *range_before(const struct names *names, uint64_t elf_vaddr)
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

const char *names_find(const struct names *names, uint64_t elf_vaddr, uint64_t function_vaddr)
{
    const struct name_range *range = range_before(names, elf_vaddr);
    if (range && elf_vaddr - range->elf_vaddr >= range->size) {
        range = range_before(names, function_vaddr);
        if (range && (range->size || range->elf_vaddr != function_vaddr))
            return NULL;
    }
    return range && range->name < names->strings_size ? names->strings + range->name : NULL;
}
