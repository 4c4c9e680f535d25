/*
 * An unwind table: one binary's rules, by file offset, as one position-independent block.
 *
 * The same bytes are what the builder returns, what the cache holds, and what is copied into BPF
 * maps. tables/lookup.h searches them; docs/internals/table-format.md describes them.
 */
#pragma once

#include "tables/rule.h"

#include <glib.h>
#include <libelf.h>
#include <xxhash.h>

/* The start of a block that table_check() has passed. It owns nothing. */
struct table;

/* Open both files with ELF_C_READ_MMAP, so that only the bytes used are read. */

/* Feeds @digest the format's version and everything that table_build() depends on. */
void table_digest(Elf *elf, Elf *debug_elf, XXH3_state_t *digest);
/* @debug_elf may be NULL. An ELF program with no unwind information gives an empty table. */
GBytes *table_build(Elf *elf, Elf *debug_elf, GError **error);

/* Is the file large, and can .eh_frame_hdr lead to all of its unwind information? */
bool table_can_be_outlined(Elf *elf);
/* For such a file: a table that takes little time, since nearly all of it is RULE_UNREAD. */
GBytes *table_outline(Elf *elf, GError **error);

/*
 * A copy of @table, which was built from @elf, with rules for the functions around those of
 * @file_offsets that are RULE_UNREAD. Unlike table_build(), it reads code that was not digested.
 */
GBytes *table_extend(const struct table *table, Elf *elf, const uint32_t *file_offsets,
                     size_t count, GError **error);
/* A copy with RULE_NONE in place of RULE_UNREAD. */
GBytes *table_abandon_unread(const struct table *table);
bool table_has_unread(const struct table *table);

/* Is every read that a lookup can make in bounds, and every rule well formed? 8-byte aligned. */
const struct table *table_check(const void *bytes, size_t size, GError **error);

struct table_figures {
    size_t bytes;
    uint32_t raw_rows;
    uint32_t rows;
    uint32_t rules;
    uint32_t functions;
    uint16_t machine; /* EM_* */
};
struct table_figures table_figures(const struct table *table);

/* An executable PT_LOAD segment. */
struct table_segment {
    uint64_t elf_vaddr;
    uint32_t file_offset;
    uint32_t size;
};
/* In order of address. */
const struct table_segment *table_segments(const struct table *table, size_t *count);
/* The executable segment that holds @elf_vaddr, or NULL. */
const struct table_segment *segment_at_vaddr(const struct table_segment *segments, size_t count,
                                             uint64_t elf_vaddr);

/* The only conversions between the two address spaces. False outside the executable segments. */
bool table_elf_vaddr(const struct table *table, uint32_t file_offset, uint64_t *elf_vaddr);
bool table_file_offset(const struct table *table, uint64_t elf_vaddr, uint32_t *file_offset);

/* RULE_NONE where nothing covers @file_offset. */
struct unwind_rule table_rule(const struct table *table, uint32_t file_offset);
/* The start of the function (FDE) that holds @elf_vaddr; false if none does. */
bool table_function_start(const struct table *table, uint64_t elf_vaddr, uint64_t *start_vaddr);

/* A range of one function that has one rule. */
struct table_row {
    uint32_t start_offset;
    uint32_t end_offset;
    bool starts_function;
    const struct unwind_rule *rule;
};
typedef void (*table_row_visitor)(const struct table_row *row, void *context);
/* Every row but those of RULE_NONE, in order of file offset. */
void table_visit_rows(const struct table *table, table_row_visitor visit, void *context);
