/*
 * twin [SECONDS]: spins under main > outer_X > inner_X.
 *
 * twin.mk builds it as twins a and b, with one build ID and their functions at the same addresses,
 * but with frames of different sizes: neither can be walked with the other's table. Built plainly,
 * it is twin c, and has no build ID.
 */
/* flags: -Wl,--build-id=none */
#include "spin.h"

#ifndef TWIN
#define TWIN(name) name##_c
#define FRAME_BYTES 600
#endif

FRAME static void TWIN(inner)(double seconds)
{
    char frame[FRAME_BYTES];
    __asm__ volatile("" : : "r"(frame) : "memory");
    spin(seconds);
}

FRAME static void TWIN(outer)(double seconds)
{
    TWIN(inner)(seconds);
}

FRAME int main(int argc, char **argv)
{
    TWIN(outer)(seconds_argument(argc, argv));
    return 0;
}
