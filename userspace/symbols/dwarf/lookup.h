/*
 * From addresses to functions, files, lines and inlined frames, by DWARF 2 to 5.
 *
 * Nothing is kept from one compile unit to the next. A batch of addresses is grouped by unit, and
 * each unit's entries and line program are streamed past its addresses once, so memory follows the
 * size of the batch and not that of the file. Damaged input gives fewer answers, never an error.
 */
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

/* Lists where each unit starts and which addresses it covers. */
GBytes *dwarf_index(const struct dwarf_file *file);

#define DWARF_MAX_FRAMES 256

struct dwarf_frame {
    const char *function; /* mangled; "" if unknown, as is file */
    const char *file;
    uint32_t line;
    const void *identity; /* equal for an address's frames of one function; NULL if unknown */
};

struct dwarf_client {
    /* @frames are innermost first, and last for the call. Not called for unknown addresses. */
    void (*found)(size_t index, const struct dwarf_frame *frames, size_t count, void *context);
    /*
     * The .dwp file if @dwo_path is NULL, else that .dwo file; NULL if there is none. The former
     * must last for the batch, and the latter until the next .dwo file is asked for.
     */
    const struct dwarf_file *(*open_split)(const char *dwo_path, void *context);
    void *context;
    /* If not NULL, hears that the last .dwo file lacks the unit that named it. */
    void (*stale_dwo)(void *context);
};

/* @elf_vaddrs are in ascending order. */
void dwarf_lookup(const struct dwarf_file *file, const uint64_t *elf_vaddrs, size_t count,
                  const struct dwarf_client *client);
