/*
 * From a file offset to its rule: one pure source, for BPF and for the host.
 *
 * The includer first defines `struct table_reader` and
 *
 *   ALWAYS_INLINE const void *table_line(const struct table_reader *reader, uint32_t line);
 *
 * which returns that 64-byte line of a table that table_check() has passed, or NULL. A lookup
 * touches the header and one line each of buckets, runs (sometimes two), shapes and rules.
 */
#pragma once

#include "tables/format.h"

/* A bucket has at most one run for each byte, and the next bucket's first. */
#define RUN_SEARCH_STEPS (TABLE_BUCKET_SHIFT + 1)

ALWAYS_INLINE bool table_word(const struct table_reader *reader, uint32_t first_line,
                              uint32_t index, uint32_t *word)
{
    const uint32_t *line = table_line(reader, first_line + index / TABLE_LINE_WORDS);
    if (!line)
        return false;
    *word = line[opaque(index) % TABLE_LINE_WORDS];
    return true;
}

ALWAYS_INLINE bool table_covers(const struct table *header, uint32_t file_offset)
{
    /* Below code_offset this wraps, to a bucket past the last. */
    return ((file_offset - header->code_offset) >> TABLE_BUCKET_SHIFT) + 1 < header->buckets.count;
}

/* The index of the run that holds @file_offset, which the table must cover. */
ALWAYS_INLINE bool table_find_run(const struct table_reader *reader, const struct table *header,
                                  uint32_t file_offset, uint32_t *index)
{
    uint32_t bucket = (file_offset - header->code_offset) >> TABLE_BUCKET_SHIFT;
    /* In BPF each line costs a call, and the next bucket is nearly always in the same one. */
    const uint32_t *line = table_line(reader, header->buckets.line + bucket / TABLE_LINE_WORDS);
    if (!line)
        return false;
    uint32_t first = line[opaque(bucket) % TABLE_LINE_WORDS];
    uint32_t last = line[opaque(bucket + 1) % TABLE_LINE_WORDS];
    if ((bucket + 1) % TABLE_LINE_WORDS == 0 &&
        !table_word(reader, header->buckets.line, bucket + 1, &last))
        return false;

    uint32_t candidates = last - first + 1;
    for (int step = 0; step < RUN_SEARCH_STEPS && candidates > 1; step++) {
        uint32_t half = candidates / 2, run;
        if (!table_word(reader, header->runs.line, first + half, &run))
            return false;
        /* The run starts within a bucket's size of the offset, so bit 11 is the sign. */
        uint32_t starts_later = opaque(((file_offset - run) >> 11) & 1);
        first += half & (starts_later - 1);
        candidates -= half;
    }
    *index = first;
    return true;
}

/* Right up to 15. BPF has no instruction for it. */
ALWAYS_INLINE uint32_t count_few_bits(uint32_t bits)
{
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return bits * 0x11111111 >> 28;
}

/* The rule of the last row that starts at or before @distance. */
ALWAYS_INLINE uint32_t shape_rule(const struct table_shape *shape, uint64_t distance)
{
    uint64_t is_past_all = opaque(opaque(SHAPE_MAX_START - 1 - distance) >> 63);
    uint32_t reached = (uint32_t)(((1ULL << distance % SHAPE_MAX_START) - 1) | -is_past_all);
    return shape->rules[opaque(count_few_bits(shape->starts & reached)) % SHAPE_ROWS];
}

/* The index of @file_offset's rule. */
ALWAYS_INLINE bool table_find_rule(const struct table_reader *reader, const struct table *header,
                                   uint32_t file_offset, uint32_t *rule)
{
    *rule = 0;
    if (!table_covers(header, file_offset))
        return true;

    uint32_t index, run;
    if (!table_find_run(reader, header, file_offset, &index) ||
        !table_word(reader, header->runs.line, index, &run))
        return false;

    uint32_t shape = run >> RUN_SHAPE_SHIFT;
    /* For BPF, clang would divide, which is slow. This is exact for every shape. */
    uint32_t line = (uint32_t)(shape * ((1ULL << 30) / SHAPES_PER_LINE + 1) >> 30);
    const struct table_shape *shapes = table_line(reader, header->shapes.line + line);
    if (!shapes)
        return false;
    uint64_t distance = (uint64_t)((file_offset - run) & RUN_OFFSET_MASK) - run_padding_bytes(run);
    uint64_t is_padding = opaque(opaque(distance) >> 63);
    *rule = shape_rule(&shapes[at_most(shape - line * SHAPES_PER_LINE, SHAPES_PER_LINE - 1)],
                       distance) &
            (is_padding - 1);
    return true;
}

/* @rule is RULE_NONE where nothing covers @file_offset. False only if a line was NULL. */
ALWAYS_INLINE bool table_lookup(const struct table_reader *reader, uint32_t file_offset,
                                struct unwind_rule *rule)
{
    const struct table *header = table_line(reader, 0);
    uint32_t index;
    if (!header || !table_find_rule(reader, header, file_offset, &index))
        return false;

    const struct unwind_rule *found = table_line(reader, header->rules.line + index);
    if (!found)
        return false;
    *rule = *found;
    return true;
}
