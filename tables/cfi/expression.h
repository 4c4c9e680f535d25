/*
 * DWARF expressions in call frame information, reduced to the one form that rules can hold.
 */
#pragma once

#include "tables/cursor.h"

/* Not DWARF registers: nothing, and the CFA that a register's expression starts from. */
#define TERM_NO_REG (-1)
#define TERM_CFA (-2)

/*
 *   address = base + index * scale + offset
 *   value   = address, *address + addend, or *(*address + link) + addend, by the number of loads
 */
struct term {
    int base;
    int index;
    uint64_t scale;
    uint64_t offset;
    int loads;
    uint64_t link;
    uint64_t addend;
};

/* False if @expression has no such form. Registers must be below @reg_count. */
bool expression_reduce(struct span expression, bool starts_from_cfa, int reg_count,
                       struct term *result);

/* Is this the CFA of an x86-64 PLT: rsp + 8, and 8 more from byte *@threshold of each entry? */
bool expression_is_plt(struct span expression, int32_t *threshold);
