#include "sampler/modes.h"

#include "base/memory.h"

#include <stddef.h>

const struct mode modes[SAMPLE_MODE_COUNT] = {
    [SAMPLE_CPU] = {"cpu", "cpu", "nanoseconds", SOURCE_CPU_CLOCK, false, 2, 2 * MIB},
    [SAMPLE_OFF_CPU] = {"off-cpu", "off-cpu", "nanoseconds", SOURCE_NONE, true, 3, 8 * MIB},
    [SAMPLE_WALL] = {"wall", "wall", "nanoseconds", SOURCE_CPU_CLOCK, true, 3, 8 * MIB},
    [SAMPLE_EVENT] = {NULL, NULL, "count", SOURCE_NAMED_EVENT, false, 3, 8 * MIB},
    [SAMPLE_PROBES] = {NULL, "calls", "count", SOURCE_PROBES, false, 8, 32 * MIB},
    [SAMPLE_HEAP] = {"heap", "inuse_space", "bytes", SOURCE_ALLOCATORS, false, 8, 8 * MIB},
};
