/*
 * The parts of an ELF file that its names are read from. They are found once, and both the digest
 * and the builder read only them, so equal digests mean equal names.
 */
#pragma once

#include "tables/go/pclntab.h"

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum name_part {
    PART_SYMTAB,
    PART_STRTAB,
    PART_DYNSYM,
    PART_DYNSTR,
    PART_VERSYM,
    PART_MINI_DEBUG_INFO,
    PART_DEBUGLINK,

    PART_PLT_RELOCATIONS,
    PART_GOT_RELOCATIONS,
    PART_PLT, /* the first of the sections that hold stubs */
    PART_PLT_SEC,
    PART_PLT_GOT,
    PART_IPLT,
    PART_COUNT,
};

#define MAX_CODE_SECTIONS 16

struct name_source {
    Elf *elf;
    Elf_Data *parts[PART_COUNT]; /* NULL where absent */
    struct go_pclntab go;        /* all zero if absent */
    struct {
        uint64_t machine;
        uint64_t elf_class;
        uint64_t code_start; /* the span of the executable segments */
        uint64_t code_end;
        uint64_t code_section_ends[MAX_CODE_SECTIONS]; /* 0 after the last */
        uint64_t dwarf_bytes;
        uint64_t go_text_vaddr;
        uint64_t first_got_relocation; /* those before it are relative, and name nothing */
        uint64_t part_vaddrs[PART_COUNT];
    } facts;
};

void name_source_find(Elf *elf, struct name_source *source);
/* "" unless a whole string starts at @offset. */
const char *name_source_string(const Elf_Data *strings, uint64_t offset);

/* A PLT stub calls @name, or else whatever the function at @resolver_vaddr picks. */
struct plt_stub {
    uint64_t elf_vaddr;
    uint32_t size;
    const char *name;
    uint64_t resolver_vaddr;
};
GArray *name_source_plt_stubs(const struct name_source *source);
