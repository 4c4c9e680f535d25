/* A stack as the walks gave it, and what is needed to name its frames. */
#pragma once

#include "tables/frame.h"
#include "tables/runtimes/records.h"

/* The innermost kernel frames of some stacks led to our BPF program, and are not the thread's. */
enum own_frames {
    OWN_NONE,
    OWN_TRACEPOINT, /* the tracing machinery */
    OWN_TIMER,      /* the interrupt that ran a timer */
};

/* A thread's language frames, which are yet to be put among its native ones. */
struct walked_language {
    uint64_t space;     /* in which the entries' keys mean something */
    uint32_t binary_id; /* the runtime's */
    bool both_whole;
    const struct language_entry *entries;
    uint32_t entry_count;
    const uint32_t *native_sps; /* the low half of each user frame's stack pointer */
};

struct walked_stack {
    const uint64_t *user_frames; /* tables/frame.h words, leaf first */
    uint32_t user_depth;
    const uint64_t *kernel_pcs; /* leaf first; all but the first are return addresses */
    uint32_t kernel_depth;
    enum own_frames own_frames;
    uint32_t pid; /* some kinds of frame mean something only in their process */
    const struct walked_language *language; /* or NULL */
};

struct name_sources {
    struct binary_ids *binaries;   /* asked once for each ID; the profile takes its own reference */
    struct kernel_symbols *kernel; /* may be NULL */
    struct jit_symbols *jit;       /* may be NULL */
    struct sent_codes *codes;      /* NULL if no stack has language frames */
};
