/*
 * From addresses to functions, files, lines and inlined frames, by DWARF 2 to 5.
 *
 * Nothing is kept from one compile unit to the next. A batch of addresses is grouped by unit, and
 * each unit's entries and line program are streamed past its addresses once, so memory follows the
 * size of the batch and not that of the file. Damaged input gives fewer answers, never an error.
 */
#pragma once

#include "symbols/dwarf/client.h"

/* @elf_vaddrs are in ascending order. */
void dwarf_lookup(const struct dwarf_file *file, const uint64_t *elf_vaddrs, size_t count,
                  const struct dwarf_client *client);
