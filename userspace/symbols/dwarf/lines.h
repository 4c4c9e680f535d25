/* A unit's line table: the names of its source files, and a program that lists its rows. */
#pragma once

#include "symbols/dwarf/unit.h"

struct line_table {
    const char *comp_dir;
    uint64_t code_start;
    struct encoding encoding;
    GArray *folders; /* struct line_path */
    GArray *files;

    struct span program;
    struct span operand_counts;
    uint8_t instruction_size;
    uint8_t opcode_base;
    /* How far each special opcode advances. */
    struct {
        uint16_t bytes;
        int16_t lines;
    } steps[UINT8_MAX + 1];
};

/* A unit with no table, or a damaged one, gives one with no rows and no files. */
void line_table_open(struct line_table *table, const struct unit *unit);
void line_table_clear(struct line_table *table);

/* The whole path of file number @file, or "". It belongs to the table. */
const char *line_table_path(struct line_table *table, uint64_t file);

struct line_row {
    bool found;
    uint32_t file;
    uint32_t line;
};

/* Fills @rows, which start as zeros, for the ascending @elf_vaddrs. */
void line_table_find(const struct line_table *table, const uint64_t *elf_vaddrs, size_t count,
                     struct line_row *rows);
