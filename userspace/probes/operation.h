/*
 * An instruction, as the placing of probes sees it: where it goes, what address it names, and
 * whether it can bear a breakpoint. Each architecture decodes into this one form.
 */
#pragma once

#include "tables/image.h"
#include "tables/inferred/instruction.h"

struct operation {
    uint64_t elf_vaddr;
    uint64_t target_vaddr; /* of a direct call, branch or jump; else 0 */
    uint64_t named_vaddr;  /* an address that it computes, indexes or loads from; else 0 */
    uint8_t size;
    uint8_t flow;         /* enum flow */
    uint8_t pushed_bytes; /* by a call */
    bool loads;           /* the word at named_vaddr, rather than using the address */
    /* The kernel accepts a uprobe here, and runs the displaced instruction rightly. */
    bool bears_probe;
};

/* These append each instruction of @code, which is part of @image, to @operations. */
void operations_x86(const struct image *image, struct region code, GArray *operations);
void operations_aarch64(struct region code, GArray *operations);
