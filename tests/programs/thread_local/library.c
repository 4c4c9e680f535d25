/* A thread-local that is not exported, and is not the first in its block. */
#include <stdint.h>

#ifndef PADDING_BYTES
#define PADDING_BYTES 160
#endif

__thread char before[PADDING_BYTES] = {1};
__attribute__((visibility("hidden"))) __thread uint64_t value;

uint64_t get(void)
{
    return value;
}

void set(uint64_t wanted)
{
    value = wanted;
}
