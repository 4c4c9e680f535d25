/*
 * A made-up machine, on which two descriptions of a frame can be compared by what they compute.
 *
 * Each register and each word of memory holds a hash of its number or address, so two different
 * formulas agree only by a 64-bit accident.
 */
#pragma once

#include "tables/arch.h"

#include <elfutils/libdw.h>

struct value {
    enum {
        VALUE_KNOWN,
        VALUE_UNDEFINED,
        VALUE_NOT_EVALUATED
    } state;
    uint64_t word;
};
#define KNOWN(word) ((struct value){VALUE_KNOWN, word})

uint64_t model_reg(uint64_t reg);
uint64_t model_load(uint64_t address);

/* By a table's rule. */
uint64_t model_rule_cfa(const struct unwind_rule *rule, uint64_t elf_vaddr);
struct value model_rule_slot(const struct unwind_rule *rule, const struct arch *arch, unsigned slot,
                             uint64_t cfa);

/* By libdw, for what readelf prints only as "exp" or "u". @cfi may be NULL. */
struct value model_libdw_cfa(Dwarf_CFI *cfi, const struct arch *arch, uint64_t elf_vaddr);
struct value model_libdw_reg(Dwarf_CFI *cfi, int reg, uint64_t elf_vaddr, uint64_t cfa);
