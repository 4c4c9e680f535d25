/*
 * An ELF file unpacked for lookups.
 *
 * Unpacking writes a second file with what is slow to derive: the inflated sections, the index of
 * units and the function names. A trailer, written last, says where each part is; a section that
 * was not compressed stays in the ELF file. The two are then mapped and read in place.
 *
 * Both halves run in workers. The parent reads only the trailer.
 */
#pragma once

#include "base/scope.h"
#include "binaries/saved_names.h"
#include "symbols/dwarf/lookup.h"

#define UNPACKED_MAGIC 0x32504e55 /* "UNP2": the last character is the version */
#define UNPACKED_MAX_BYTES (16ULL << 30)

/* In hex, and "" if there is none. */
struct build_id {
    char hex[2 * 64 + 8];
};

/* What the asker expects of a file. Zeros expect nothing. */
struct file_identity {
    struct build_id build_id;
    uint32_t has_crc; /* a debuglink's, which serves where there is no build ID */
    uint32_t crc;
};

static inline struct file_identity debuglink_identity(const struct saved_names *names)
{
    return (struct file_identity){.has_crc = *names->debuglink != '\0',
                                  .crc = names->debuglink_crc};
}

enum unpacked_part {
    /* After those of enum dwarf_section. */
    UNPACKED_ALTLINK = DWARF_SECTION_COUNT,
    UNPACKED_SUP,
    UNPACKED_INDEX,
    UNPACKED_NAMES,
    UNPACKED_PART_COUNT,
};

/* From the first executable segment's start to the last one's end. */
struct code_span {
    uint64_t start;
    uint64_t end;
};

struct unpacked_trailer {
    struct {
        uint64_t is_in_elf;
        uint64_t offset;
        uint64_t size;
    } parts[UNPACKED_PART_COUNT];
    struct build_id build_id;
    uint64_t first_code_vaddr; /* of the executable sections; UINT64_MAX if there are none */
    struct code_span code;     /* likewise starts at UINT64_MAX */
    uint32_t has_dwarf;        /* even if it was left packed */
    uint32_t magic;
};

struct unpack_request {
    struct file_identity expected;
    uint64_t with_dwarf;
    uint64_t memory_bytes;
    uint64_t max_bytes; /* to write */
};

struct unpack_progress {
    bool (*report)(uint32_t percent, void *context, GError **error);
    void *context;
};

/*
 * Fails with UNSPOOL_ERROR_NOT_ELF if the file is no ELF file, or not the one expected, and with
 * UNSPOOL_ERROR_NO_ROOM if @unpacked_fd cannot take the result.
 */
bool unpack(int elf_fd, int unpacked_fd, const struct unpack_request *request,
            struct unpack_progress progress, GError **error);

struct file_summary {
    struct build_id build_id; /* that of a dwz supplement in DWARF 5's form is its checksum */
    uint64_t has_code;        /* unlike a separate debug file, which only says where the code is */
};
struct file_summary summary_of_file(int elf_fd);
struct build_id build_id_from_bytes(struct span bytes);

struct unpacked {
    GBytes *elf;
    GBytes *extra;
    struct unpacked_trailer trailer;
    struct saved_names names;
    struct dwarf_file dwarf;
    /* The supplement that it needs, if the path is not NULL. */
    const char *supplement_path;
    struct build_id supplement_id;
};

/* Takes neither descriptor. */
struct unpacked *unpacked_open(int elf_fd, int unpacked_fd, GError **error);
void unpacked_close(struct unpacked *file);
AUTOPTR_DEFINE(unpacked, unpacked_close)

/* Points @dwarf at the parts that @trailer lists. */
void unpacked_view_dwarf(const struct unpacked_trailer *trailer, GBytes *elf, GBytes *extra,
                         struct dwarf_file *dwarf);
/* Reads .debug_sup, and returns whether the file that holds it is itself the supplement. */
bool read_debug_sup(struct span section, const char **path, struct build_id *checksum);
