/*
 * What the builder knows of one architecture. Tables for either are built on either host, so this
 * is chosen at run time; tables/regs.h is the walker's own architecture.
 */
#pragma once

#include "tables/image.h"
#include "tables/inferred/instruction.h"
#include "tables/rule.h"

struct go_arch;
struct row_set;

#define ARCH_MAX_REGS 32
/* The size of endbr64 and of bti, which may come before a function's first real instruction. */
#define LANDING_PAD_BYTES 4

struct arch {
    uint16_t machine; /* EM_* */
    /* The general registers, by DWARF number. */
    uint8_t reg_count;
    const char *const *reg_names;
    /* The register that each slot stands for; for SLOT_RA, the usual return address column. */
    uint8_t slot_count;
    uint8_t slot_regs[SLOT_COUNT];
    /* Does a call leave the return address in a register? */
    bool has_link_register;
    /* The ways to write the rt_sigreturn system call. Unused ones are empty. */
    struct span sigreturn_code[2];
    struct span system_call_code;
    /* The code around the address that a Boost.Context fiber's first function would return to. */
    struct span fiber_code_before, fiber_code_after[2];
    struct instruction (*decode)(struct span code);
    /* Adds a function for each entry of a PLT section. */
    void (*add_plt)(struct row_set *rows, struct region section);
    const struct go_arch *go;
};

extern const struct arch arch_x86_64, arch_aarch64;

/* NULL for programs whose stacks we do not walk, such as 32-bit ones. */
static inline const struct arch *arch_find(uint16_t machine, uint8_t pointer_size)
{
    if (pointer_size != 8)
        return NULL;
    return machine == EM_X86_64 ? &arch_x86_64 : machine == EM_AARCH64 ? &arch_aarch64 : NULL;
}

static inline const struct arch *arch_of(const struct image *image)
{
    return arch_find(image->machine, image->pointer_size);
}

/* The rule where a function has moved the stack pointer down by @depth and saved nothing. */
static inline struct unwind_rule arch_leaf_rule(const struct arch *arch, int32_t depth)
{
    struct unwind_rule rule = {
        .kind = RULE_OFFSET, .cfa_reg = arch->slot_regs[SLOT_SP], .cfa_offset = depth};
    if (!arch->has_link_register) {
        rule.cfa_offset += 8;
        rule.places[SLOT_RA] = place_make(PLACE_AT_CFA, -1);
    }
    return rule;
}
