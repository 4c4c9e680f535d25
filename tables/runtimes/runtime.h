/*
 * What the host does for a runtime: recognising its binary, and decoding the code that was copied.
 * Both read untrusted bytes, so they run in workers.
 */
#pragma once

#include "tables/image.h"
#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/records.h"

/* All zero unless @elf is a runtime, by its dynamic symbols. For any other file this is quick. */
void runtime_describe(Elf *elf, struct runtime_descriptor *descriptor);

/* "python", for RUNTIME_PYTHON. NULL if @kind has no row. */
const char *runtime_name(uint32_t kind);

/* A struct language_code whose sizes have been checked. */
struct copied_code {
    uint32_t runtime;
    uint32_t numbers[CODE_NUMBERS];
    struct span parts[CODE_PARTS];
};

/* False if @record is not a whole struct language_code. */
bool copied_code_open(struct span record, struct copied_code *code);

/* Text should be UTF-8. Only names go in it, never source text or data. */
struct decoded_function {
    GString *name; /* qualified */
    GString *file; /* empty for a function that has no source */
    uint32_t first_line;
};

/*
 * Appends to @function's text, and gives each of @positions its line, or leaves it 0. False if the
 * code is malformed.
 */
bool runtime_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                    struct decoded_function *function, uint32_t *lines);

/*
 * Each runtime's own part of those. name_describe() is false if the file is not that runtime. If it
 * is, it sets the title, and all from `flags` on but the segments.
 */
#define X(NAME, name)                                                                           \
    bool name##_describe(const struct image *image, struct runtime_descriptor *descriptor);     \
    bool name##_decode(const struct copied_code *code, const uint32_t *positions, size_t count, \
                       struct decoded_function *function, uint32_t *lines);
RUNTIMES(X)
#undef X
