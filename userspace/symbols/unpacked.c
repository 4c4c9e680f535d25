/* Reading what unpack.c wrote. */
#include "symbols/unpacked.h"

#include "symbols/rss_limit.h"

#include <stdio.h>

static struct span find_part(const struct unpacked_trailer *trailer, GBytes *elf, GBytes *extra,
                             int part)
{
    GBytes *home = trailer->parts[part].is_in_elf ? elf : extra;

    /* Only what unpacking wrote is aligned, and only that is read as arrays. */
    uint64_t offset = trailer->parts[part].offset & (home == elf ? UINT64_MAX : ~7ULL);
    return span_slice(span_of_bytes(home), offset, trailer->parts[part].size);
}

void unpacked_view_dwarf(const struct unpacked_trailer *trailer, GBytes *elf, GBytes *extra,
                         struct dwarf_file *dwarf)
{
    *dwarf = (struct dwarf_file){.index = find_part(trailer, elf, extra, UNPACKED_INDEX),
                                 .code_start = MAX(trailer->first_code_vaddr, 1)};
    for (int section = 0; section < DWARF_SECTION_COUNT; section++)
        dwarf->sections[section] = find_part(trailer, elf, extra, section);
}

struct build_id build_id_from_bytes(struct span bytes)
{
    struct build_id id = {""};
    for (size_t i = 0; i < bytes.size && 2 * i + 2 < sizeof id.hex; i++)
        snprintf(id.hex + 2 * i, 3, "%02x", bytes.bytes[i]);
    return id;
}

bool read_debug_sup(struct span bytes, const char **path, struct build_id *checksum)
{
    struct cursor section = cursor_over(bytes);
    cursor_skip(&section, 2); /* version */
    bool is_supplement = cursor_u8(&section);
    *path = cursor_string(&section);
    *checksum = build_id_from_bytes(cursor_span(&section, cursor_uleb(&section)));
    return is_supplement;
}

static void find_supplement(struct unpacked *file)
{
    struct cursor altlink =
        cursor_over(find_part(&file->trailer, file->elf, file->extra, UNPACKED_ALTLINK));
    struct span sup = find_part(&file->trailer, file->elf, file->extra, UNPACKED_SUP);
    if (cursor_left(&altlink)) {
        file->supplement_path = cursor_string(&altlink);
        file->supplement_id = build_id_from_bytes(cursor_rest(&altlink));
    } else if (sup.size) {
        read_debug_sup(sup, &file->supplement_path, &file->supplement_id);
    }
}

static bool read_parts(struct unpacked *file, GError **error)
{
    size_t size;
    const char *bytes = g_bytes_get_data(file->extra, &size);
    if (size < sizeof file->trailer)
        return fail(error, "its entry in the cache is cut short");
    memcpy(&file->trailer, bytes + size - sizeof file->trailer, sizeof file->trailer);
    unpacked_view_dwarf(&file->trailer, file->elf, file->extra, &file->dwarf);
    find_supplement(file);
    struct span names = find_part(&file->trailer, file->elf, file->extra, UNPACKED_NAMES);
    return saved_names_open(&file->names, names.bytes, names.size, error);
}

struct unpacked *unpacked_open(int elf_fd, int unpacked_fd, GError **error)
{
    autoptr(unpacked) file = g_new0(struct unpacked, 1);
    file->elf = rss_limit_map(elf_fd, error);
    file->extra = file->elf ? rss_limit_map(unpacked_fd, error) : NULL;
    return file->extra && read_parts(file, error) ? g_steal_pointer(&file) : NULL;
}

void unpacked_close(struct unpacked *file)
{
    g_bytes_unref(file->elf);
    g_bytes_unref(file->extra);
    g_free(file);
}
