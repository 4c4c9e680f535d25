/* Lines and inlined frames of Go code, from the function table that even a stripped file keeps. */
#pragma once

#include "symbols/dwarf/lookup.h"
#include "tables/go/pclntab.h"

/* @table points into @file, an ELF file's bytes. */
bool go_frames_open(struct go_pclntab *table, GBytes *file);

/* Fills @frames, innermost first, and returns how many: 0 if the code is not Go's. */
size_t go_frames_find(const struct go_pclntab *table, uint64_t elf_vaddr,
                      struct dwarf_frame frames[DWARF_MAX_FRAMES]);
