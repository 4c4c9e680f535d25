/*
 * Entry points: the addresses at which a call of a named function can arrive.
 *
 * One name can have many: static functions of several source files, symbol versions, the clones
 * that a compiler specializes, and the implementations among which an ifunc chooses.
 */
#pragma once

#include "probes/code.h"

struct entry_point {
    uint64_t elf_vaddr;
    bool is_clone;
};

/*
 * struct entry_point, at least one and no address twice. @name is a symbol, which may end with
 * @VERSION or @@VERSION, or else a demangled name.
 */
GArray *entry_points_find(struct code *code, const char *name, GError **error);
