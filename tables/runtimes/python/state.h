/* What a walk of CPython's frames keeps between steps, and how it reads the target's structures. */
#pragma once

#include "tables/runtimes/python/layout.h"
#include "tables/runtimes/window.h"

enum python_stage {
    PYTHON_START,
    PYTHON_AT_INTERPRETER,
    PYTHON_AT_THREAD,
    PYTHON_AT_CFRAME,
    PYTHON_AT_FRAME,
};

#define PYTHON_RECENT_FILES 8

struct OVERLAY python_state {
    uint8_t stage; /* enum python_stage */
    bool has_subinterpreters;
    bool follows_cframes;
    bool may_be_entering; /* so this cframe may be linked in, but not yet filled in */
    uint16_t flags;       /* enum language_flag, for the frames of this thread state */
    uint16_t run_flags;   /* the same, for those of this run */
    bool is_compiled;     /* the next frame is, so it keeps its position only now and then */
    uint32_t sure_count;  /* the entries up to the last end of a run */
    uint64_t code_type;   /* the address of PyCode_Type */
    uint64_t main_thread_id;

    uint64_t interpreter, next_interpreter;
    uint64_t thread, last_thread;

    uint64_t frame;
    uint64_t end_frame; /* the first that is not this run's (3.11) or this thread state's */
    uint64_t cframe, next_cframe;
    uint64_t dead_start, dead_end; /* frames here have returned */
    uint64_t last_anchor;          /* of the thread state walked before this one, or 0 */
    uint64_t anchor;

    /* Frames often share these, and all are alive, so equal addresses suffice. */
    uint64_t last_code, last_key;
    struct python_file {
        uint64_t address, hash;
    } files[PYTHON_RECENT_FILES];
};

/* Where the characters of a str are, or the bytes of a bytes. */
struct python_contents {
    uint64_t address;
    uint64_t size;
    uint64_t unit_bytes;
};

enum python_copy {
    PYTHON_COPY_FRAME,
    PYTHON_COPY_CODE,
    PYTHON_COPY_NAME,
    PYTHON_COPY_OBJECT, /* any other */
    PYTHON_COPIES,
    /* A thread state is done with before its frames are read. */
    PYTHON_COPY_THREAD = PYTHON_COPY_OBJECT,
    /* A frame needs one or the other. */
    PYTHON_COPY_FUNCTION = PYTHON_COPY_NAME,
};

struct OVERLAY python_scratch {
    struct python_contents contents;
    struct window copies[PYTHON_COPIES];
};
_Static_assert(sizeof(struct python_scratch) <= LANGUAGE_SCRATCH_BYTES, "it has to fit");

ALWAYS_INLINE struct python_state *python_state(struct language_walk *walk)
{
    return LANGUAGE_STATE(walk, struct python_state);
}

ALWAYS_INLINE const struct python_layout *python_layout(const struct language_walk *walk)
{
    return RUNTIME_LAYOUT(&walk->runtime, const struct python_layout);
}

ALWAYS_INLINE const struct python_offsets *python_offsets(const struct language_walk *walk)
{
    return &python_layout(walk)->offsets;
}

ALWAYS_INLINE struct python_scratch *python_scratch(struct language_walk *walk)
{
    return (struct python_scratch *)walk->scratch;
}

ALWAYS_INLINE struct window *python_window(struct language_walk *walk, enum python_copy copy)
{
    return &python_scratch(walk)->copies[copy];
}

ALWAYS_INLINE bool python_fetch(struct language_walk *walk, enum python_copy copy, uint64_t address,
                                uint64_t size)
{
    return window_move(walk, python_window(walk, copy), address, size);
}

ALWAYS_INLINE uint64_t python_word(struct language_walk *walk, enum python_copy copy,
                                   uint64_t offset)
{
    return window_word(python_window(walk, copy), offset);
}

ALWAYS_INLINE uint32_t python_int(struct language_walk *walk, enum python_copy copy,
                                  uint64_t offset)
{
    return window_half(python_window(walk, copy), offset);
}

ALWAYS_INLINE bool python_read_word(struct language_walk *walk, uint64_t *into, uint64_t address)
{
    return language_read(walk, into, sizeof(*into), address);
}
