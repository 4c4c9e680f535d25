/* The common rule in 21 bits. tables/quick.h steps by it. */
#pragma once

#include "tables/types.h"

/* 0 if the rule has no quick form. Distances are in words. */
typedef uint32_t quick_rule;

enum {
    QUICK_FP_DEPTH_MASK = 0xff,  /* the saved frame pointer is this far below the CFA; 0: none */
    QUICK_KEEPS_OTHERS = 1 << 8, /* the other callee-saved registers are still the caller's */
    QUICK_CFA_SHIFT = 9,
    QUICK_CFA_MASK = 0x7ff, /* the CFA is this far above its base */
    QUICK_FROM_FP = 1 << 20,
    QUICK_BITS = 21,
    QUICK_OUTERMOST = 1, /* a CFA distance of 0 means nothing else */
};

/* The CFA is @cfa_bytes above its base, and the saved frame pointer @fp_bytes below it, unless 0.
 */
ALWAYS_INLINE quick_rule quick_make(bool from_fp, int32_t cfa_bytes, int32_t fp_bytes)
{
    uint32_t cfa_words = (uint32_t)cfa_bytes / 8, fp_depth = (uint32_t)fp_bytes / 8;
    if (((cfa_bytes | fp_bytes) & 7) || cfa_words - 1 >= QUICK_CFA_MASK ||
        fp_depth > QUICK_FP_DEPTH_MASK)
        return 0;
    return (from_fp ? QUICK_FROM_FP : 0) | cfa_words << QUICK_CFA_SHIFT | fp_depth;
}
