/* The output of `readelf --debug-dump=frames-interp`, split into FDEs, rows and cells. */
#pragma once

#include "tables/arch.h"

struct listed_cie {
    bool is_signal_frame;
    int ra_column;
    char **table;
};

struct listed_fde {
    uint64_t start_vaddr;
    uint64_t end_vaddr;
    bool in_debug_frame;
    const struct listed_cie *cie;
    /* The line of column names; rows follow up to an empty line. Its CIE's, if it prints none. */
    char **table;
};

struct listing {
    char *text;
    GPtrArray *lines;
    GPtrArray *cies;
    GArray *fdes; /* struct listed_fde, by start, with .eh_frame's first */
};

bool listing_read(struct listing *listing, const char *path, GError **error);

/* Cells point into the line, and end at a space or with it. NULL: the row has no such column. */
struct listed_row {
    uint64_t elf_vaddr;
    const char *cfa;
    const char *slots[SLOT_COUNT];
};
struct listed_row listing_row(const char *column_names, const char *line, const struct arch *arch);

bool cell_is(const char *cell, const char *word);
