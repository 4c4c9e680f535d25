/* What the Ruby stepper keeps between its calls, and its room for copies. */
#pragma once

#include "tables/runtimes/ruby/layout.h"
#include "tables/runtimes/window.h"

enum ruby_phase {
    RUBY_FIND_CONTEXT,
    RUBY_READ_FRAME,
    /* These send the code of the frame that was read last. */
    RUBY_COPY_OWNER,
    RUBY_COPY_C_NAME,
    RUBY_COPY_NAMES,
    RUBY_COPY_LINES,
};

struct OVERLAY ruby_state {
    uint32_t phase; /* enum ruby_phase */
    bool past_innermost;
    bool past_last_run;
    uint64_t frame, frames_end; /* the next control frame, and the end of them all */

    /* The frame after the last run's end, and walk->count without that end. */
    uint64_t run_end_frame;
    uint32_t run_end_count;

    /* The frame that was read last. */
    uint64_t key;
    uint64_t iseq;  /* 0 for a method that is written in C */
    uint64_t owner; /* 0 unless it is a method */
    uint64_t name_id;
    struct ruby_line_table lines;

    /* The path that was hashed last: neighbours often share one. */
    uint64_t path, path_hash;
};

#define RUBY_HASHED_WORDS 8

/* Only the windows last from one call to the next. */
struct OVERLAY ruby_scratch {
    uint64_t word;
    uint64_t object[OBJECT_WORDS];
    uint64_t text_address, text_bytes; /* see ruby_open_string() */
    uint64_t hashed[RUBY_HASHED_WORDS];
    struct ruby_context context;
    struct ruby_body body;
    struct window frames, environments, method_entries, definitions;
};
_Static_assert(sizeof(struct ruby_scratch) <= LANGUAGE_SCRATCH_BYTES, "it has to fit");

/* A member of the structure that a window is at. */
#define RUBY_FIELD(window, type, member) window_word(window, offsetof(struct type, member))

ALWAYS_INLINE struct ruby_state *ruby_state(struct language_walk *walk)
{
    return LANGUAGE_STATE(walk, struct ruby_state);
}

ALWAYS_INLINE struct ruby_scratch *ruby_scratch(struct language_walk *walk)
{
    return (struct ruby_scratch *)walk->scratch;
}

ALWAYS_INLINE const struct ruby_layout *ruby_layout(struct language_walk *walk)
{
    return RUNTIME_LAYOUT(&walk->runtime, const struct ruby_layout);
}
