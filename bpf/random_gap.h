/* The gaps of a clock that has no memory. Pure. */
#pragma once

#include "tables/types.h"

#define GAP_FRACTION_BITS 12

/* Exponentially distributed, for a uniform @random: -ln(random / 2^32) times the mean. */
ALWAYS_INLINE uint64_t random_gap_ns(uint64_t mean_ns, uint32_t random)
{
    const uint64_t ln_2 = 45426; /* times 2^16 */
    uint64_t mantissa = random | 1, halvings = 1;
    for (uint64_t step = 16; step; step /= 2) {
        uint64_t shift = mantissa >> (32 - step) ? 0 : step;
        mantissa <<= shift;
        halvings += shift;
    }
    /* Squaring a number doubles its logarithm, and so shows the next bit of that. */
    uint64_t logarithm = 0;
    for (int bit = 0; bit < GAP_FRACTION_BITS; bit++) {
        mantissa = mantissa * mantissa >> 31;
        logarithm = 2 * logarithm + (mantissa >> 32);
        mantissa >>= mantissa >> 32;
    }
    return mean_ns * ((halvings << GAP_FRACTION_BITS) - logarithm) * ln_2 >>
           (GAP_FRACTION_BITS + 16);
}
