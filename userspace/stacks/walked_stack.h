/* A stack as the walks gave it, and what is needed to name its frames. */
#pragma once

#include "tables/frame.h"

/* The innermost kernel frames of some stacks led to our BPF program, and are not the thread's. */
enum own_frames {
    OWN_NONE,
    OWN_TRACEPOINT, /* the tracing machinery */
    OWN_TIMER,      /* the interrupt that ran a timer */
};

struct walked_stack {
    const uint64_t *user_frames; /* tables/frame.h words, leaf first */
    uint32_t user_depth;
    const uint64_t *kernel_pcs; /* leaf first; all but the first are return addresses */
    uint32_t kernel_depth;
    enum own_frames own_frames;
    uint32_t pid; /* some kinds of frame mean something only in their process */
};

struct name_sources {
    struct binary_ids *binaries;   /* asked once for each ID; the profile takes its own reference */
    struct kernel_symbols *kernel; /* may be NULL */
    struct jit_symbols *jit;       /* may be NULL */
};
