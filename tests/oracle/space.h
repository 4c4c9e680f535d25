/*
 * A traced thread's address space: its mappings, its memory, and the tables of its files.
 *
 * Files are keyed by path and kept for the whole run, so a subject must not replace one.
 */
#pragma once

#include "stacks/unwinder.h"
#include "tests/oracle/mapping.h"

#include <stdio.h>
#include <sys/types.h>

struct space {
    pid_t tid;
    GArray *mappings;
    unsigned generation;
};

void space_clear(struct space *space);
/* Of struct mapping. Once they may have changed, this is another array. */
GArray *space_mappings(struct space *space);
/* Some process may have changed its mappings. */
void spaces_invalidate(void);

/* An unwind_input's hooks. The context is a space. */
enum stop_reason space_find_code(uint64_t runtime_pc, struct code_range *range,
                                 const struct table **table, void *context);
void space_infer(uint64_t runtime_pc, const uint32_t *file_offsets, size_t count, void *context);
bool space_read_code(uint64_t runtime_pc, uint64_t *word, void *context);

/* From below the red zone to @end, or to the end of the mapping. Valid until the next call. */
struct stack_copy space_copy_stack(struct space *space, uint64_t sp, uint64_t end);
uint64_t space_read_word(const struct space *space, uint64_t address);
/* The frame word that stands for @runtime_pc. */
uint64_t space_frame(struct space *space, uint64_t runtime_pc);

/* NULL for generated code. */
const char *frame_path(uint64_t frame);
/* Prints the frame's path, a tab, and its ELF address. */
void frame_print(FILE *out, uint64_t frame);
