/* A library that only puts a frame of its own on the stack. */
#include "spin.h"

FRAME void relay(void (*next)(void *), void *argument)
{
    next(argument);
}
