/*
 * The functions and rows of a table that is being built.
 *
 * Sources (.eh_frame, .gopclntab, PLTs and so on) take turns, the most trusted first. Each adds
 * functions in any order, and each function's rows in order of address. A function that overlaps
 * one from an earlier source is dropped. Within a source, a function ends where another starts,
 * as it does for an unwinder that searches .eh_frame_hdr.
 *
 * Sources speak in ELF addresses; they become file offsets here.
 */
#pragma once

#include "tables/arch.h"
#include "tables/builder/item_set.h"

#define ROWS_MAX_WATCHED 1024
#define ROWS_MAX_FLAGGED 256 /* in a function that rows_add_flag() changes */
#define ROWS_MAX (1U << 26)
#define ROWS_EXCESS "67 million unwind rows"
#define ROWS_MAX_FUNCTIONS (1U << 24)

/* A rule holds from its row's offset to the next row's, or to the function's end. */
struct row {
    uint32_t file_offset;
    uint32_t rule;
};

struct row_function {
    uint32_t start_offset;
    uint32_t end_offset;
    uint32_t first_row;
    uint32_t row_count;
};

struct row_set {
    const struct image *image;
    const struct arch *arch; /* NULL: functions have bounds, but no rule that we can follow */
    /* Rows as the sources describe them, before equal neighbours merge. */
    uint32_t raw_rows;
    /* The limit that the file is past, or NULL. Once it is set, nothing more is added. */
    const char *excess;
    GArray *watched;     /* struct region: the functions that mark_hazards() looks at */
    const GArray *scope; /* struct region: unless NULL, the only code that has gaps */

    /* The rest is for rows.c and the encoder. */
    struct item_set rules;
    struct row *rows;
    uint32_t row_count;
    uint32_t row_capacity;
    /* struct row_function. Those of finished sources come first, in order and disjoint. */
    GArray *functions;
    uint32_t settled_count;
    /* The function that is being added, and its first address. */
    struct row_function *current;
    uint64_t current_vaddr;
};

/* @arch is arch_of(@image). */
void rows_init(struct row_set *rows, const struct image *image, const struct arch *arch);
void rows_clear(struct row_set *rows);

/* False, and no rows may follow, if the range is not code or an earlier source has any of it. */
bool rows_begin_function(struct row_set *rows, uint64_t start_vaddr, uint64_t size);
/*
 * @rule holds from @elf_vaddr on. It replaces the row before if that starts at the same address,
 * and is ignored at or past the function's end. A function is RULE_NONE up to its first row.
 */
void rows_add(struct row_set *rows, uint64_t elf_vaddr, const struct unwind_rule *rule);
void rows_end_source(struct row_set *rows);

/* Counts a row as a source describes it. False if the source should stop. */
static inline bool rows_count_raw(struct row_set *rows)
{
    if (++rows->raw_rows >= ROWS_MAX)
        rows->excess = ROWS_EXCESS;
    return !rows->excess;
}

/* The rule that the finished sources give @elf_vaddr. Valid until the next rows_add(). */
const struct unwind_rule *rows_rule_at(const struct row_set *rows, uint64_t elf_vaddr);
/* The code of at least @min_size bytes that they leave uncovered: struct region, in order. */
GArray *rows_gaps(const struct row_set *rows, size_t min_size);

/* Lists the function that is being added in @watched. rows_add() lists some by their rules. */
void rows_watch_function(struct row_set *rows);
/* Between sources: adds @flag to the rules of a range that lies inside one function. */
void rows_add_flag(struct row_set *rows, uint64_t start_vaddr, uint64_t end_vaddr,
                   enum rule_flag flag);
