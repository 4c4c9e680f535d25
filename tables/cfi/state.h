/*
 * One row of DWARF's call frame table, kept as nearly the rule that it will become.
 *
 * Only the CFA and the slots' registers are followed. A saved register that no place can describe
 * is lost, which stops a walk only if a later rule needs it. A CFA, stack pointer or return address
 * that cannot be described makes the whole rule RULE_UNSUPPORTED.
 */
#pragma once

#include "tables/arch.h"

struct cfi_state {
    /* The CFA's fields, and the places. */
    struct unwind_rule rule;
    /* DW_CFA_def_cfa's operands outlive an expression: one of them alone can end it. */
    uint64_t cfa_reg;
    int64_t cfa_offset;
    bool cfa_is_expression;
    bool is_outermost;
    /* A bit for each slot that is saved too far from the CFA for PLACE_AT_CFA, and how far. */
    uint16_t far_slots;
    int32_t far_offsets[SLOT_COUNT];
};

/* The state before any instruction, where the return address is DWARF column @ra_column. */
void cfi_state_init(struct cfi_state *state, const struct arch *arch, uint64_t ra_column);

void cfi_set_cfa(struct cfi_state *state, const struct arch *arch, uint64_t reg, int64_t offset);
void cfi_set_cfa_offset(struct cfi_state *state, const struct arch *arch, int64_t offset);
void cfi_set_cfa_expression(struct cfi_state *state, const struct arch *arch,
                            struct span expression);

/* These ignore a @slot of SLOT_COUNT, which stands for every register that has no slot. */
void cfi_set_undefined(struct cfi_state *state, unsigned slot);
/* @kind is PLACE_AT_CFA or another that counts words. */
void cfi_set_offset(struct cfi_state *state, unsigned slot, enum place_kind kind, int64_t bytes);
void cfi_set_register(struct cfi_state *state, const struct arch *arch, unsigned slot,
                      uint64_t reg);
/* @expression gives the register's value if @is_value, and otherwise its address. */
void cfi_set_expression(struct cfi_state *state, const struct arch *arch, unsigned slot,
                        struct span expression, bool is_value);
void cfi_restore(struct cfi_state *state, unsigned slot, const struct cfi_state *initial);

/* Points into @state if that holds the rule as it is, which saves a copy; else at @room. */
const struct unwind_rule *cfi_state_rule(const struct cfi_state *state, const struct arch *arch,
                                         struct unwind_rule *room);
