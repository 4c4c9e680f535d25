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
    uint8_t popped_bytes; /* by a pop, or an addition to the stack pointer; x86 only */
    uint8_t condition;    /* of a branch, as in a probe's cookie; x86 only */
    bool loads;           /* the word at named_vaddr, rather than using the address */
    /* The kernel accepts a uprobe here, and runs the displaced instruction rightly. */
    bool bears_probe;
    /* Linux 6.1 does its work in the trap. Any other instruction is run apart, in a second trap. */
    bool is_emulated;
    /* Registers have their DWARF numbers. */
    uint32_t written_regs; /* a bit for each that it may change */
    uint32_t copied_reg;   /* the bit of the one that it copies whole to another, if that is all */
};

/* Where calls keep things. */
struct convention {
    uint8_t argument_regs[4];
    uint8_t result_reg;
    uint32_t return_regs; /* a bit for each that tells where the return address is */
};

extern const struct convention convention_x86_64, convention_aarch64;

/* These append each instruction of @code, which is part of @image, to @operations. */
void operations_x86(const struct image *image, struct region code, GArray *operations);
void operations_aarch64(struct region code, GArray *operations);
