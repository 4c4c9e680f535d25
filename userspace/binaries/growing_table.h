/*
 * The table of a binary that was only outlined, or that has too much code without CFI to infer at
 * once. That code starts out as RULE_UNREAD. When walks reach it, a worker makes a new table that
 * has rules there too.
 *
 * The newest table is kept in the disk cache. Key: the binary's identity. Long stretches of such
 * code are not digested, so, as with DWARF, the owner and the build ID vouch for them; without a
 * build ID nothing is kept. Bound: the table of the whole binary.
 */
#pragma once

#include "binaries/binary.h"

/* A new reference to the newest table, which is validated. For most, binary_table()'s bytes. */
GBytes *binary_newest_table(const struct binary *binary);

/*
 * Afterwards none of @file_offsets is RULE_UNREAD in the newest table, unless a shortage was noted.
 * If the file cannot be read, nothing is from then on, and its code is walked like generated code.
 * Blocks, and is thread-safe.
 */
void binary_infer(struct binary *binary, const uint32_t *file_offsets, size_t count);
/* Ends inference for good, as if the file could not be read. */
void binary_stop_inferring(struct binary *binary);

/* See binary_outline_fd(). It has no names but those of the last binary_read_names(). */
bool binary_is_outline(const struct binary *binary);
/* For these addresses, as uint64_t. No other thread may be using the binary's names. */
void binary_read_names(struct binary *binary, const GArray *elf_vaddrs);

static inline const struct table *table_of_bytes(GBytes *bytes)
{
    return g_bytes_get_data(bytes, NULL);
}
