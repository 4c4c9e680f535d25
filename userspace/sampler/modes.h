/* The modes of sampling. All that depends on the mode is read from its row. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum sampler_mode {
    SAMPLE_CPU,
    SAMPLE_OFF_CPU,
    SAMPLE_WALL,
    SAMPLE_EVENT,
    SAMPLE_PROBES,
    SAMPLE_HEAP,
    SAMPLE_MODE_COUNT,
};

/* What takes samples of a running thread. */
enum sample_source {
    SOURCE_NONE,
    SOURCE_CPU_CLOCK,
    SOURCE_NAMED_EVENT,
    SOURCE_PROBES,
    SOURCE_ALLOCATORS,
};

struct mode {
    const char *option; /* for --mode; NULL if another option chooses it */
    const char *type;   /* of the profile; NULL if that is the event's name */
    const char *unit;
    enum sample_source source;
    bool times_waits;
    uint32_t workspaces;       /* one for each program that can be under way on a CPU at once */
    uint32_t least_ring_bytes; /* larger where samples come in bursts */
};

extern const struct mode modes[SAMPLE_MODE_COUNT];
