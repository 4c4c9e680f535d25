/* Writing an ELF file's unpacked half: see unpacked.h. */
#include "symbols/unpacked.h"

#include "binaries/names_source.h"
#include "symbols/dwarf/index.h"
#include "symbols/rss_limit.h"
#include "tables/packed_section.h"

#include <elfutils/libdwelf.h>
#include <isa-l/crc.h>

/* Real debug information inflates to about five times its size. */
#define MAX_INFLATION 64
#define INFLATION_SLACK_BYTES (16 << 20)
#define CRC_PIECE_BYTES (1 << 20)

struct unpacker {
    GBytes *image;
    Elf *elf;
    struct packed_section sections[UNPACKED_INDEX];
    struct unpacked_trailer trailer;
    bool lacks_code;

    int fd;
    uint64_t written;
    uint64_t inflated_total;
    struct unpack_progress progress;
    uint32_t percent;
};

static int part_of_section(const char *name)
{
    static const char *const suffixes[UNPACKED_INDEX] = {
#define X(id, suffix) [DWARF_##id] = suffix,
        DWARF_SECTIONS(X)
#undef X
            [UNPACKED_SUP] = "sup",
    };
    if (g_str_equal(name, ".gnu_debugaltlink"))
        return UNPACKED_ALTLINK;
    if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
        return -1;
    const char *suffix = strchr(name, '_') + 1;
    size_t length = strlen(suffix) - (g_str_has_suffix(suffix, ".dwo") ? strlen(".dwo") : 0);
    for (int part = 0; part < UNPACKED_INDEX; part++)
        if (suffixes[part] && strlen(suffixes[part]) == length &&
            memcmp(suffix, suffixes[part], length) == 0)
            return part;
    return -1;
}

static void find_sections(struct unpacker *unpacker)
{
    Elf *elf = unpacker->elf;
    struct unpacked_trailer *trailer = &unpacker->trailer;
    trailer->first_code_vaddr = UINT64_MAX;
    size_t name_table;
    if (elf_getshdrstrndx(elf, &name_table) != 0 || elf_getident(elf, NULL)[EI_DATA] != ELFDATA2LSB)
        return;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
        if (header.sh_flags & SHF_EXECINSTR)
            trailer->first_code_vaddr = MIN(trailer->first_code_vaddr, header.sh_addr);
        unpacker->lacks_code |= header.sh_flags & SHF_EXECINSTR && header.sh_type == SHT_NOBITS;
        const char *name = elf_strptr(elf, name_table, header.sh_name) ?: "";
        int part = header.sh_type == SHT_NOBITS ? -1 : part_of_section(name);
        if (part >= 0)
            unpacker->sections[part] = packed_section_read(
                span_slice(span_of_bytes(unpacker->image), header.sh_offset, header.sh_size),
                header.sh_flags, name, gelf_getclass(elf) == ELFCLASS64 ? 8 : 4);
    }
    trailer->has_dwarf = unpacker->sections[DWARF_INFO].bytes.size > 0;
}

static struct build_id find_build_id(const struct unpacker *unpacker)
{
    const char *path;
    struct build_id checksum;
    if (read_debug_sup(unpacker->sections[UNPACKED_SUP].bytes, &path, &checksum))
        return checksum;
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(unpacker->elf, &bytes);
    return build_id_from_bytes((struct span){bytes, (size_t)MAX(size, 0)});
}

static void unpacker_clear(struct unpacker *unpacker)
{
    elf_end(unpacker->elf);
    g_bytes_unref(unpacker->image);
}

static bool unpacker_open(struct unpacker *unpacker, int elf_fd, GError **error)
{
    size_t size;
    if (!(unpacker->image = rss_limit_map(elf_fd, error)))
        return false;
    char *bytes = (char *)g_bytes_get_data(unpacker->image, &size);
    elf_version(EV_CURRENT);
    unpacker->elf = elf_memory(bytes, size);
    if (elf_kind(unpacker->elf) != ELF_K_ELF) {
        error_set(error, UNSPOOL_ERROR_NOT_ELF, "it is not an ELF file");
        return false;
    }
    find_sections(unpacker);
    unpacker->trailer.build_id = find_build_id(unpacker);
    return true;
}

struct file_summary summary_of_file(int elf_fd)
{
    __attribute__((cleanup(unpacker_clear))) struct unpacker unpacker = {0};
    unpacker_open(&unpacker, elf_fd, NULL);
    return (struct file_summary){unpacker.trailer.build_id, !unpacker.lacks_code};
}

static uint32_t file_crc(struct span file)
{
    uint32_t crc = 0;
    for (size_t at = 0; at < file.size; at += CRC_PIECE_BYTES) {
        struct span piece = span_slice(file, at, CRC_PIECE_BYTES);
        crc = crc32_gzip_refl(crc, piece.bytes, piece.size);
        rss_limit_trim();
    }
    return crc;
}

static bool check_identity(const struct unpacker *unpacker, const struct file_identity *expected,
                           GError **error)
{
    const char *actual = unpacker->trailer.build_id.hex;
    if (*expected->build_id.hex && !g_str_equal(actual, expected->build_id.hex))
        error_set(error, UNSPOOL_ERROR_NOT_ELF, "its build ID is %s, not %s",
                  *actual ? actual : "missing", expected->build_id.hex);
    else if (expected->has_crc && file_crc(span_of_bytes(unpacker->image)) != expected->crc)
        error_set(error, UNSPOOL_ERROR_NOT_ELF, "its checksum is not the one in the debuglink");
    else
        return true;
    return false;
}

static bool append(struct unpacker *unpacker, const void *bytes, size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = pwrite(unpacker->fd, (const char *)bytes + done, size - done,
                               (off_t)(unpacker->written + done));
        if (wrote <= 0) {
            error_set(error, UNSPOOL_ERROR_NO_ROOM, "cannot write it out: %s", g_strerror(errno));
            return false;
        }
        done += (size_t)wrote;
    }
    unpacker->written += size;
    return true;
}

static void start_part(struct unpacker *unpacker, int part, uint64_t size)
{
    unpacker->written = (unpacker->written + 7) & ~7ULL;
    unpacker->trailer.parts[part].offset = unpacker->written;
    unpacker->trailer.parts[part].size = size;
}

/* Takes @bytes. */
static bool write_part(struct unpacker *unpacker, int part, GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) owned = bytes;
    if (!owned)
        return false;
    start_part(unpacker, part, g_bytes_get_size(owned));
    return append(unpacker, g_bytes_get_data(owned, NULL), g_bytes_get_size(owned), error);
}

static bool write_piece(const void *bytes, size_t size, void *context, GError **error)
{
    struct unpacker *unpacker = context;
    rss_limit_trim();
    uint32_t percent = (uint32_t)(unpacker->written * 100 / (unpacker->inflated_total + 64));
    if (percent > unpacker->percent &&
        !unpacker->progress.report(unpacker->percent = percent, unpacker->progress.context, error))
        return false;
    return append(unpacker, bytes, size, error);
}

static bool check_size(struct unpacker *unpacker, uint64_t max_bytes, GError **error)
{
    for (int part = 0; part < UNPACKED_INDEX; part++)
        unpacker->inflated_total += MIN(unpacker->sections[part].size, UINT64_MAX >> 8);
    uint64_t total = unpacker->inflated_total;
    if (total > g_bytes_get_size(unpacker->image) * MAX_INFLATION + INFLATION_SLACK_BYTES)
        return fail(error, "it would inflate to over %d times its size", MAX_INFLATION);
    if (total > max_bytes)
        error_set(error, UNSPOOL_ERROR_NO_ROOM,
                  "it would inflate to %" G_GUINT64_FORMAT
                  " MiB, over the limit of %" G_GUINT64_FORMAT,
                  total >> 20, max_bytes >> 20);
    return total <= max_bytes;
}

static bool write_dwarf(struct unpacker *unpacker, GError **error)
{
    for (int part = 0; part < UNPACKED_INDEX; part++) {
        const struct packed_section *section = &unpacker->sections[part];
        if (section->format) {
            start_part(unpacker, part, section->size);
            if (!packed_section_inflate(section, write_piece, unpacker, error))
                return false;
        } else if (section->bytes.size) {
            unpacker->trailer.parts[part].is_in_elf = true;
            unpacker->trailer.parts[part].offset =
                (uint64_t)(section->bytes.bytes - span_of_bytes(unpacker->image).bytes);
            unpacker->trailer.parts[part].size = section->bytes.size;
        }
    }
    g_autoptr(GBytes) inflated = rss_limit_map(unpacker->fd, error);
    if (!inflated)
        return false;
    struct dwarf_file dwarf;
    unpacked_view_dwarf(&unpacker->trailer, unpacker->image, inflated, &dwarf);
    return write_part(unpacker, UNPACKED_INDEX, dwarf_index(&dwarf), error);
}

bool unpack(int elf_fd, int unpacked_fd, const struct unpack_request *request,
            struct unpack_progress progress, GError **error)
{
    __attribute__((cleanup(unpacker_clear))) struct unpacker unpacker = {
        .trailer.magic = UNPACKED_MAGIC, .fd = unpacked_fd, .progress = progress};
    if (!unpacker_open(&unpacker, elf_fd, error) ||
        !check_identity(&unpacker, &request->expected, error))
        return false;
    if (request->with_dwarf &&
        (!check_size(&unpacker, request->max_bytes, error) || !write_dwarf(&unpacker, error)))
        return false;

    struct name_source source;
    name_source_find(unpacker.elf, &source);
    unpacker.trailer.code = (struct code_span){source.facts.code_start, source.facts.code_end};
    return write_part(&unpacker, UNPACKED_NAMES, saved_names_build(unpacker.elf, error), error) &&
           append(&unpacker, &unpacker.trailer, sizeof unpacker.trailer, error);
}
