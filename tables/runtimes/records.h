/* What a walk of language frames sends to userspace. */
#pragma once

#include "tables/types.h"

/* Frames and the ends of their runs, together. */
#define MAX_LANGUAGE_ENTRIES 1024

enum language_flag {
    LANGUAGE_GUESSED = 1, /* the frame or its position may be wrong */
    LANGUAGE_RUN_END = 2, /* not a frame: see language_end_run() */
};

/* The position of a run's end is 0 if its host is to be found, or 1 + the host's number, or this.
 */
#define STRAY_RUN 0xffffffffU

/* One of a stack's, innermost first. */
struct language_entry {
    uint32_t position; /* in the code; only the runtime's decoder knows its meaning */
    uint32_t flags;    /* enum language_flag */
    union {
        uint64_t key;    /* of its code; 0 if that could not be read */
        uint64_t anchor; /* with LANGUAGE_RUN_END */
    };
};

#define CODE_PARTS 6
#define CODE_NUMBERS 4
#define MAX_CODE_BYTES 16384
#define MAX_CODE_PIECE_BYTES 4096

/* What is copied of a function at first sight, to name it and find its lines. Untrusted. */
struct language_code {
    uint32_t runtime;               /* enum runtime_kind */
    uint32_t numbers[CODE_NUMBERS]; /* the runtime's own: a first line, the formats of parts */
    uint16_t part_bytes[CODE_PARTS];
    /* The parts, end to end. Sent only as far as they go. The slack is for the verifier. */
    uint8_t bytes[MAX_CODE_BYTES + MAX_CODE_PIECE_BYTES];
};

ALWAYS_INLINE uint64_t code_used_bytes(const struct language_code *code)
{
    uint64_t used = 0;
    for (int part = 0; part < CODE_PARTS; part++)
        used += code->part_bytes[part];
    return used;
}
