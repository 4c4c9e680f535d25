/* How perf numbers the registers of arm64: x0..x30, sp, pc. */
#pragma once

#include "tables/regs.h"
#include "tables/rule.h"

#define PERF_ARCH "aarch64"
#define PERF_PC 32

/* By DWARF number. */
static const uint8_t perf_reg_numbers[REG_COUNT] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                    11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                                    22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

/* Does the frame pointer lead to this frame's caller? It does once x29 and x30 are a saved pair. */
static inline bool rule_keeps_frame_pointer(const struct unwind_rule *rule)
{
    place fp = rule->places[SLOT_FP];
    return place_kind(fp) == PLACE_AT_CFA &&
           rule->places[SLOT_RA] == place_make(PLACE_AT_CFA, (int)place_operand(fp) + 1);
}
