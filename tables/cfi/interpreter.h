/*
 * The interpreter of call frame instructions (DWARF 5, section 6.4.2).
 *
 * libdw runs an FDE from its start for each row that it is asked for. This runs it once.
 */
#pragma once

#include "tables/builder/rows.h"
#include "tables/cfi/state.h"

/* What the FDEs of one CIE share. */
struct cie {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t ra_column;
    uint8_t address_encoding; /* DW_EH_PE_* */
    bool has_augmentation_size;
    bool is_signal_frame;

    /* Set by cie_run(). */
    bool is_understood;
    uint8_t slot_of[ARCH_MAX_REGS];
    struct cfi_state initial;
};

/* Runs @cie's initial instructions. */
void cie_run(struct cie *cie, const struct arch *arch, struct span instructions);

/* A quick test, without running them. True of every FDE that fde_run() watches, and a few more. */
bool fde_may_be_watched(const struct cie *cie, struct span instructions);

/*
 * Adds the rows of the function that @rows has just begun at @start_vaddr. From an instruction
 * that is damaged or unknown, the rest of the function is RULE_UNSUPPORTED.
 */
void fde_run(const struct cie *cie, struct span instructions, uint64_t start_vaddr,
             struct row_set *rows);
