/* The CIEs and FDEs of one section, for the sources in this folder. */
#pragma once

#include "tables/cfi/interpreter.h"

/* Set the first four. It lasts until entries_clear(). */
struct entries {
    struct row_set *rows;
    const struct image *holder;
    struct region section;
    bool is_eh_frame;

    GHashTable *cies; /* section offset → struct cie, or NULL if it is of no use */
    uint64_t cie_bytes;
    const struct cie *last_cie;
    uint64_t last_cie_offset;
};
void entries_clear(struct entries *entries);

/* A size of 0 stands for one that is damaged, or whose function the linker discarded. */
struct fde {
    const struct cie *cie;
    uint64_t start_vaddr;
    uint64_t size;
    struct span instructions;
    bool is_trampoline; /* of signal handlers */
    bool is_jumper;     /* it ends in __builtin_longjmp() */
};

/* The FDE at @offset in the section. */
struct fde entries_read_fde(struct entries *entries, uint64_t offset);
/* Could its rows depend on code, or those of the function before it on its own? */
bool fde_is_peculiar(const struct fde *fde);
void fde_add(const struct fde *fde, struct row_set *rows);
