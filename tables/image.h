/*
 * An ELF program or library, as its bytes would lie in memory.
 *
 * Every span that an image returns lies inside the file, whatever the headers claim, and lives as
 * long as the Elf handle. Open that with ELF_C_READ_MMAP, so that only the bytes used are read.
 */
#pragma once

#include "tables/cursor.h"
#include "tables/table.h"

#include <gelf.h>

/* Bytes of the file, with the address of the first. Empty if there are none. */
struct region {
    uint64_t elf_vaddr;
    struct span span;
};

#define IMAGE_MAX_PROGRAM_HEADERS 256

struct image {
    Elf *elf;
    struct span file;
    uint16_t machine; /* EM_* */
    uint8_t pointer_size;
    uint64_t entry_vaddr; /* 0 unless a process can start in this file */
    bool has_sections;
    size_t header_count;
    GElf_Phdr headers[IMAGE_MAX_PROGRAM_HEADERS];
    /* The executable segments, in order of address. They overlap in neither address space. */
    size_t segment_count;
    struct table_segment segments[IMAGE_MAX_PROGRAM_HEADERS];
};

/* An image owns nothing, so there is no call to close it. */
bool image_open(struct image *image, Elf *elf, GError **error);

/* From @elf_vaddr to the end of what the file holds of its segment. */
struct span image_bytes(const struct image *image, uint64_t elf_vaddr);
struct region image_header_region(const struct image *image, const GElf_Phdr *header);
struct region image_segment_region(const struct image *image, size_t index);
/* The first program header of a PT_* type. */
struct region image_find_header(const struct image *image, uint32_t type);

struct image_section {
    Elf_Scn *handle;
    const char *name;
    uint64_t flags; /* SHF_* */
    struct region region;
};
/* Steps through the sections that have bytes. Start with @section zeroed. */
bool image_next_section(const struct image *image, struct image_section *section);
/* The same for code: each lies inside an executable segment, and after the one before. */
bool image_next_code_section(const struct image *image, struct image_section *section);
/* All zero if there is none. */
struct image_section image_find_section(const struct image *image, const char *name);
