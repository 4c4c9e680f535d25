/* How perf numbers the registers of x86-64: ax bx cx dx si di bp sp ip, 7 others, r8..r15. */
#pragma once

#include "tables/regs.h"
#include "tables/rule.h"

#define PERF_ARCH "x86_64"
#define PERF_PC 8

/* By DWARF number. */
static const uint8_t perf_reg_numbers[REG_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7,
                                                    16, 17, 18, 19, 20, 21, 22, 23};

/* Does the frame pointer lead to this frame's caller? */
static inline bool rule_keeps_frame_pointer(const struct unwind_rule *rule)
{
    return rule->cfa_reg == REG_FP;
}
