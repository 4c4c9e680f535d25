/* What a walk of CPython's frames keeps between steps, and how it reads the target's structures. */
#pragma once

#include "tables/runtimes/language_walk.h"
#include "tables/runtimes/python/layout.h"

enum python_stage {
    PYTHON_START,
    PYTHON_AT_INTERPRETER,
    PYTHON_AT_THREAD,
    PYTHON_AT_CFRAME,
    PYTHON_AT_FRAME,
};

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

    /* Neighbouring frames often share these, and both are alive, so equal addresses suffice. */
    uint64_t last_code, last_key;
    uint64_t last_file, last_file_hash;
};

/* Each copy has its own part of walk->scratch. */
#define PYTHON_COPY_BYTES 512
enum python_copy {
    PYTHON_COPY_THREAD,
    PYTHON_COPY_FRAME,
    PYTHON_COPY_CODE,
    PYTHON_COPY_OBJECT
};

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

ALWAYS_INLINE uint8_t *python_copy_at(struct language_walk *walk, enum python_copy copy,
                                      uint64_t offset)
{
    return (uint8_t *)walk->scratch + (size_t)copy * PYTHON_COPY_BYTES +
           (opaque(offset) & (PYTHON_COPY_BYTES - 1));
}

/* Copies the bytes from @start to @end of the structure at @address. */
ALWAYS_INLINE bool python_fetch_part(struct language_walk *walk, enum python_copy copy,
                                     uint64_t address, uint64_t start, uint64_t end)
{
    uint64_t size = (opaque(end - start - 1) & (PYTHON_COPY_BYTES - 1)) + 1;
    return language_read(walk, python_copy_at(walk, copy, start), size, address + start);
}

ALWAYS_INLINE bool python_fetch(struct language_walk *walk, enum python_copy copy, uint64_t address,
                                uint64_t size)
{
    return python_fetch_part(walk, copy, address, 0, size);
}

/* BPF copies a value that may be unaligned a byte at a time, so these say that it is not. */
ALWAYS_INLINE uint64_t python_word(struct language_walk *walk, enum python_copy copy,
                                   uint64_t offset)
{
    typedef uint64_t OVERLAY word;
    return *(word *)python_copy_at(walk, copy, offset & ~7ULL);
}

ALWAYS_INLINE uint32_t python_int(struct language_walk *walk, enum python_copy copy,
                                  uint64_t offset)
{
    typedef uint32_t OVERLAY half;
    return *(half *)python_copy_at(walk, copy, offset & ~3ULL);
}

ALWAYS_INLINE bool python_read_word(struct language_walk *walk, uint64_t *into, uint64_t address)
{
    return language_read(walk, into, sizeof(*into), address);
}
