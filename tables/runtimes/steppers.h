/* The stepper of each runtime in list.h. language_walk.h says what to define before and after. */
#pragma once

#include "tables/runtimes/java/step.h"
#include "tables/runtimes/javascript/step.h"
#include "tables/runtimes/language_walk.h"
#include "tables/runtimes/php/step.h"
#include "tables/runtimes/python/step.h"
#include "tables/runtimes/ruby/step.h"

ALWAYS_INLINE enum stop_reason language_next(struct language_walk *walk)
{
    switch (walk->runtime.flags & RUNTIME_READABLE ? walk->runtime.kind : RUNTIME_NONE) {
#define X(NAME, name)    \
    case RUNTIME_##NAME: \
        return name##_next(walk);
        RUNTIMES(X)
#undef X
    default:
        return STOP_RUNTIME_UNKNOWN;
    }
}
