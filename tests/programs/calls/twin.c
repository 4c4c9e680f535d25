/* A static function with the name of one in library.c. */
#include "../spin.h"

FRAME static void twin(void)
{
    __asm__ volatile("");
}

void call_other_twin(void)
{
    twin();
}
