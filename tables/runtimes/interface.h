/* What each runtime's folder gives the host. runtime.h chooses among them. */
#pragma once

#include "tables/image.h"
#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/records.h"

/* A struct language_code whose sizes have been checked. */
struct copied_code {
    uint32_t runtime;
    uint32_t numbers[CODE_NUMBERS];
    struct span parts[CODE_PARTS];
};

/* As a first line: the name alone stands for the function, as a Java method's does. */
#define NAME_NEEDS_NO_PLACE UINT32_MAX

/* Added to a line that is only the nearest that the runtime has recorded. */
#define LINE_IS_GUESSED (1U << 31)

/* Text should be UTF-8. Only names go in it, never source text or data. */
struct decoded_function {
    GString *name; /* qualified */
    GString *file; /* empty for a function that has no source */
    uint32_t first_line;
    uint32_t first_column; /* 0 unless it is part of the name */
};

/*
 * name_decode() is as runtime_decode(). name_describe() is false if the file is not that runtime.
 * If it is, it sets the title, and all from `flags` on but the segments.
 */
#define X(NAME, name)                                                                           \
    bool name##_describe(const struct image *image, struct runtime_descriptor *descriptor);     \
    bool name##_decode(const struct copied_code *code, const uint32_t *positions, size_t count, \
                       struct decoded_function *function, uint32_t *lines);
RUNTIMES(X)
#undef X
