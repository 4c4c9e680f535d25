/*
 * Entries: the addresses at which a call of a named function can arrive.
 *
 * One name can have many: static functions of several source files, symbol versions, the clones
 * that a compiler specializes, and the implementations among which an ifunc chooses.
 */
#pragma once

#include "probes/code.h"

struct entry {
    uint64_t elf_vaddr;
    bool is_clone;
};

/* struct entry, at least one and no address twice. @name may end with @VERSION or @@VERSION. */
GArray *entries_find(struct code *code, const char *name, GError **error);
