/*
 * A bounded reader of Go's function table (.gopclntab), as Go 1.18 and later write it.
 *
 * Stripping leaves the table in place, because the runtime needs it. It gives each function's
 * name, and step functions of the pc: stack depth, file, line, and position in the inline tree.
 * Nothing here allocates; strings and spans point into the image's file.
 */
#pragma once

#include "tables/image.h"

struct go_pclntab {
    /* From the header to the end of the section or, if it has none, of the segment. */
    struct region whole;
    bool since_1_20;
    uint8_t pc_quantum;
    uint32_t function_count;
    /* What the offsets of functions, and of their inline trees, count from. */
    uint64_t text_vaddr;
    struct span funcdata;

    struct span names;
    struct span units;
    struct span files;
    struct span pc_tables;
    struct span functions;
};

/* False, and quickly, for any file but a 64-bit Go program or library with a table that we know. */
bool go_pclntab_find(const struct image *image, struct go_pclntab *table);

enum go_function_flag {
    GO_TOPFRAME = 1, /* Go's own tracebacks end here */
    GO_SPWRITE = 2,  /* it sets the stack pointer in a way that its depth table does not show */
    GO_ASSEMBLY = 4,
};

struct go_function {
    const char *name; /* "" if damaged */
    uint64_t start_vaddr;
    uint64_t end_vaddr; /* the next function's start, so padding is included */
    uint8_t flags;      /* enum go_function_flag */
    int32_t start_line; /* 0 before Go 1.20 */
    /* For go_values_begin(). */
    uint32_t depth_table;
    uint32_t file_table;
    uint32_t line_table;
    uint32_t inline_table;

    uint32_t unit;
    struct span inline_tree;
};

/* Functions are in order of address. False if that one is damaged. */
bool go_function_at(const struct go_pclntab *table, uint32_t index, struct go_function *function);
bool go_function_find(const struct go_pclntab *table, uint64_t elf_vaddr,
                      struct go_function *function);

/* A step function of the pc. After each true go_values_next(), @value holds in [start, end). */
struct go_values {
    uint64_t start_vaddr;
    uint64_t end_vaddr;
    int32_t value;

    struct cursor cursor;
    uint64_t limit_vaddr;
    uint8_t pc_quantum;
};
struct go_values go_values_begin(const struct go_pclntab *table, const struct go_function *function,
                                 uint32_t pc_table);
bool go_values_next(struct go_values *values);
/* -1 where the table has no value. */
int32_t go_value_at(const struct go_pclntab *table, const struct go_function *function,
                    uint32_t pc_table, uint64_t elf_vaddr);

/* The path for a value of file_table; "" if there is none. */
const char *go_file_name(const struct go_pclntab *table, const struct go_function *function,
                         int32_t file);

struct go_inlined_call {
    const char *name;
    int32_t start_line; /* 0 before Go 1.20 */
    /* An address whose file, line and inline_table value are those of the call. */
    uint64_t caller_vaddr;
};
/* The call for a value of inline_table. False for -1, which means the function itself. */
bool go_inlined_call(const struct go_pclntab *table, const struct go_function *function,
                     int32_t index, struct go_inlined_call *call);
