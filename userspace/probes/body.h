/* A body: the code that is run from one entry. That is a function, and its split-off parts. */
#pragma once

#include "probes/entry_points.h"

struct body {
    struct entry_point entry;
    GArray *operations;     /* struct operation, in order of address */
    uint64_t counted_vaddr; /* for the caller: where its calls are counted */
};

void body_read(struct code *code, struct entry_point entry, struct body *body);
void body_clear(struct body *body);
#define autobody __attribute__((cleanup(body_clear))) struct body

#define operation_in(body, i) (&g_array_index((body)->operations, struct operation, i))
/* Or NULL. */
const struct operation *operation_at(const struct body *body, uint64_t elf_vaddr);
/* From @elf_vaddr on, the first instruction that bears a probe or changes the flow. Or NULL. */
const struct operation *first_stop(const struct body *body, uint64_t elf_vaddr);

/* uint64_t: where one of the body's calls, branches or jumps can go, as far as that is evident. */
GArray *destinations_of(struct code *code, const struct body *body, const struct operation *jump);
