/*
 * The bytes of an unwind table. docs/internals/table-format.md has the reasons.
 *
 * A table is an array of 64-byte lines, and nothing in it straddles a line:
 *
 *   header | segments | buckets | runs | shapes | rules
 *
 * Code is cut into runs: a few short rows (a prologue or an epilogue) and then one row that lasts
 * until the next run. A run's rows, counted from its start, are its shape, and equal shapes are
 * stored once. A bucket names the run that holds the first byte of each 1 KiB of code.
 */
#pragma once

#include "tables/rule.h"

#define TABLE_MAGIC 0x4c425455U /* "UTBL" */
/* Raise it when the layout changes, and when the same ELF file would give other rows. */
#define TABLE_VERSION 15

#define TABLE_LINE_BYTES 64U
#define TABLE_LINE_WORDS 16U

#define TABLE_BUCKET_SHIFT 10
#define TABLE_BUCKET_BYTES (1U << TABLE_BUCKET_SHIFT)

/* Where a part is. The parts follow each other, each from the start of a line. */
struct table_part {
    uint32_t line;
    uint32_t count;
};

struct table {
    uint32_t magic;
    uint16_t version;
    uint16_t machine; /* EM_* */
    /* The file offset of the first bucket. */
    uint32_t code_offset;
    uint32_t raw_rows;
    uint32_t rows;
    uint32_t functions;
    struct table_part segments; /* struct table_segment */
    struct table_part buckets;  /* uint32_t, a run's index; the last one only ends the one before */
    struct table_part runs;     /* uint32_t, see below */
    struct table_part shapes;   /* struct table_shape, three to a line */
    struct table_part rules;    /* struct unwind_rule, one to a line; rule 0 is RULE_NONE */
};
_Static_assert(sizeof(struct table) == TABLE_LINE_BYTES, "the header is line 0");

/*
 * A run is one word: shape << 14 | flags | the low 12 bits of its file offset. Those bits are
 * enough because no run is longer than RUN_MAX_BYTES.
 */
#define RUN_OFFSET_MASK 0xfffU
#define RUN_MAX_BYTES RUN_OFFSET_MASK
#define RUN_STARTS_FUNCTION (1U << 12)
/* It begins with padding, which has no rule. Its shape counts from the next aligned offset. */
#define RUN_IS_PADDED (1U << 13)
#define RUN_ALIGNMENT 16U
#define RUN_SHAPE_SHIFT 14

ALWAYS_INLINE uint32_t run_padding_bytes(uint32_t run)
{
    return (-run % RUN_ALIGNMENT) * opaque(run / RUN_IS_PADDED % 2);
}

#define SHAPE_ROWS 8U
#define SHAPE_MAX_START 32U
#define SHAPES_PER_LINE 3U

/* Rows in order. The first starts where the run does, or its padding ends. */
struct table_shape {
    uint32_t starts; /* bit n: another row starts n + 1 bytes after the first */
    uint16_t rules[SHAPE_ROWS];
};
_Static_assert(sizeof(struct table_shape) * SHAPES_PER_LINE <= TABLE_LINE_BYTES, "fit a line");
_Static_assert(sizeof(struct unwind_rule) <= TABLE_LINE_BYTES, "fits a line");

/* A little under 4 GiB, so that the end of the last bucket is a 32-bit offset too. */
#define TABLE_MAX_FILE_OFFSET 0xffff0000U
#define TABLE_MAX_SHAPES (1U << (32 - RUN_SHAPE_SHIFT))
#define TABLE_MAX_RULES (1U << 16)

/* For a table that is all in one piece of memory. BPF reads by lines: see tables/lookup.h. */
ALWAYS_INLINE const void *table_part_items(const struct table *table, struct table_part part)
{
    return table + part.line;
}

ALWAYS_INLINE const struct table_shape *table_shape_at(const struct table *table, uint32_t index)
{
    return (const struct table_shape *)(table + table->shapes.line + index / SHAPES_PER_LINE) +
           index % SHAPES_PER_LINE;
}

ALWAYS_INLINE const struct unwind_rule *table_rule_at(const struct table *table, uint32_t index)
{
    return (const struct unwind_rule *)(table + table->rules.line + index);
}
