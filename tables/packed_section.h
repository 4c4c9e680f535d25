/* Compressed ELF sections, inflated a piece at a time so that none need be whole in memory. */
#pragma once

#include "tables/cursor.h"

#include <glib.h>

struct packed_section {
    struct span bytes;
    uint64_t format; /* ELFCOMPRESS_*, or 0 if the bytes are plain */
    uint64_t size;   /* once inflated; 0 if the bytes are plain */
};

/*
 * Reads the compression header, standard or GNU's older .zdebug one, at the start of a section's
 * @stored bytes. @flags are its SHF_*, and @word_size is 4 or 8, by the file's class.
 */
struct packed_section packed_section_read(struct span stored, uint64_t flags, const char *name,
                                          unsigned word_size);

typedef bool (*inflate_sink)(const void *bytes, size_t size, void *context, GError **error);

/* Fails unless exactly the stated size comes out, and never passes on more. */
bool packed_section_inflate(const struct packed_section *section, inflate_sink sink, void *context,
                            GError **error);
/* All of it, or NULL if it is damaged. The caller has checked its size. Plain bytes are not copied.
 */
GBytes *packed_section_contents(const struct packed_section *section);
