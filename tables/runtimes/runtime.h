/*
 * What the host does for a runtime: recognising its binary, and decoding the code that was copied.
 * Both read untrusted bytes, so they run in workers.
 */
#pragma once

#include "tables/runtimes/interface.h"

/* All zero unless @elf is a runtime, by its dynamic symbols. For any other file this is quick. */
void runtime_describe(Elf *elf, struct runtime_descriptor *descriptor);

/* "python", for RUNTIME_PYTHON. NULL if @kind has no row. */
const char *runtime_name(uint32_t kind);

/* False if @record is not a whole struct language_code. */
bool copied_code_open(struct span record, struct copied_code *code);

/*
 * Appends to @function's text, and gives each of @positions its line, or leaves it 0. False if the
 * code is malformed.
 */
bool runtime_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                    struct decoded_function *function, uint32_t *lines);
