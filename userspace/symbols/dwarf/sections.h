/* The DWARF sections that symbolizing reads. */
#pragma once

#include "symbols/dwarf/read.h"

/* Each is .debug_NAME, or .debug_NAME.dwo in a split file. */
#define DWARF_SECTIONS(X)         \
    X(INFO, "info")               \
    X(ABBREV, "abbrev")           \
    X(STR, "str")                 \
    X(STR_OFFSETS, "str_offsets") \
    X(ADDR, "addr")               \
    X(RANGES, "ranges")           \
    X(RNGLISTS, "rnglists")       \
    X(LINE, "line")               \
    X(LINE_STR, "line_str")       \
    X(CU_INDEX, "cu_index")

enum dwarf_section {
#define X(id, name) DWARF_##id,
    DWARF_SECTIONS(X)
#undef X
    DWARF_SECTION_COUNT
};

/* A view of one file's sections, inflated. It owns nothing. */
struct dwarf_file {
    struct span sections[DWARF_SECTION_COUNT];
    /* What dwarf_index() returned, 8-byte aligned. */
    struct span index;
    /* Linkers leave discarded functions at or near address 0: below this. At least 1. */
    uint64_t code_start;
    /* The file of shared entries and strings that dwz made, or NULL. */
    const struct dwarf_file *supplement;
};
