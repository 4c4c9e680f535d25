/* Compressed ELF sections, inflated a piece at a time so that none is ever whole in memory. */
#pragma once

#include "base/error.h"
#include "symbols/dwarf/read.h"

#include <gelf.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

struct packed_section {
    struct span bytes;
    uint64_t format; /* ELFCOMPRESS_*, or 0 if the bytes are plain */
    uint64_t size;   /* once inflated */
};

/* Reads the compression header, standard or GNU's older .zdebug one, of a section in @image. */
struct packed_section packed_section_read(Elf *elf, struct span image, const GElf_Shdr *header,
                                          const char *name);

typedef bool (*inflate_sink)(const void *bytes, size_t size, void *context, GError **error);

/* Fails unless exactly the stated size comes out, and never passes on more. */
bool packed_section_inflate(const struct packed_section *section, inflate_sink sink, void *context,
                            GError **error);
