/* From all the symbols of a file, which alias and overlap, to one name for each range of code. */
#pragma once

#include "binaries/names_source.h"

/* What speaks against an alias, gravest first. */
enum demerit {
    /* Stubs and Go functions have better names than theirs: malloc$plt, runtime.goexit.abi0. */
    DEMERIT_SYMBOL = 1 << 13,
    DEMERIT_NO_SIZE = 1 << 12,
    DEMERIT_NO_TYPE = 1 << 11,
    DEMERIT_LOCAL = 1 << 10,
    DEMERIT_OLD_VERSION = 1 << 9,
    DEMERIT_UNDERSCORE = 1 << 1, /* for each leading one */
    DEMERIT_WEAK = 1,
};

struct candidate {
    uint64_t elf_vaddr;
    const char *name;
    const char *suffix; /* to follow the name, or NULL */
    uint32_t size;
    uint16_t name_length; /* without the version */
    uint16_t demerits;
};

/* A symbol with no size may name the code up to the next, if that is so near. */
#define MAX_LABEL_REACH_BYTES 1024

/* Fills in the length, and the demerits that the name itself shows. Ignores an empty name. */
void candidates_add(GArray *candidates, struct candidate candidate);
/* Adds the PLT's stubs, and leaves ranges in order of address that do not overlap. */
void candidates_settle(GArray *candidates, const struct name_source *source, bool lists_statics);
/* Is one of them a part of a function that may go by another name, as __libc_malloc.cold is? */
bool candidates_need_aliases(const GArray *candidates);
