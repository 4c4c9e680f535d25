/*
 * A runtime's descriptor: all that is needed to read the frames of the processes that run one
 * binary. A worker makes it from the file alone, so no process can change another's.
 *
 * It has no padding, and unused bytes are zero.
 */
#pragma once

#include "tables/runtimes/list.h"
#include "tables/types.h"

#define RUNTIME_SEGMENTS 3
#define RUNTIME_RANGES 4
#define RUNTIME_RULES 6
#define RUNTIME_LAYOUT_BYTES 512

/* For a struct that is laid over the bytes of another. */
#define OVERLAY __attribute__((may_alias))

struct file_range {
    uint32_t file_offset;
    uint32_t size;
};

enum runtime_flag {
    /* We know this version's layout. Without it the runtime is only named. */
    RUNTIME_READABLE = 1,
    /* Generated code runs in the frame of the interpreter's loop, and so stands for it. */
    RUNTIME_GENERATED_IS_LOOP = 2,
    /* Its frames are on the native stack, in generated code or in its loops. See hand_over.h. */
    RUNTIME_ON_STACK = 4,
};

struct runtime_descriptor {
    uint16_t kind;  /* enum runtime_kind */
    uint16_t flags; /* enum runtime_flag */
    char title[28]; /* for people: "Python 3.12.4" */

    /* The executable segments, from which a mapping gives the load bias. */
    struct runtime_segment {
        struct file_range range;
        uint64_t elf_vaddr;
    } segments[RUNTIME_SEGMENTS];

    /*
     * Code that has exactly one native frame for each run of language frames (see merge.h). With
     * RUNTIME_ON_STACK, code whose frames are offered to the runtime's stepper.
     */
    struct file_range loops[RUNTIME_RANGES];
    /* More code that is only the interpreter at work, when it is next to such a frame. */
    struct file_range helpers[RUNTIME_RANGES];
    /*
     * Quick rules (tables/quick_rule.h) for the code that the runtime generates, likeliest first.
     * The first that leads to just after a call in this binary is taken.
     */
    uint32_t generated_rules[RUNTIME_RULES];
    /* If there are any, that call must be in one. A library may generate code of its own. */
    struct file_range generated_callers[RUNTIME_RANGES];

    /* The runtime's own: offsets of fields, and the ELF addresses of globals. Untrusted. */
    uint64_t layout[RUNTIME_LAYOUT_BYTES / 8];
};
_Static_assert(sizeof(struct runtime_descriptor) == 200 + RUNTIME_LAYOUT_BYTES, "shared with BPF");

/* What a native walk needs to know of its process's runtime. */
struct walk_runtime {
    uint32_t binary_id; /* 0 if there is none */
    uint32_t generated_rules[RUNTIME_RULES];
    bool met_generated_code;
    bool is_on_stack; /* readable, and RUNTIME_ON_STACK */
    bool has_begun;   /* the language walk has */
    bool in_run;      /* the next step is the language walk's */
    uint32_t run_first_entry;
    uint32_t
        declined_depth; /* 1 + the number of a frame that the stepper left to the native walk */
    uint64_t runtime_start, size, runtime_base; /* of the binary's code; see struct code_range */
    struct file_range generated_callers[RUNTIME_RANGES], loops[RUNTIME_RANGES];
};

/* descriptor->layout, as the runtime's own OVERLAY struct. */
#define RUNTIME_LAYOUT(descriptor, type)                                       \
    ({                                                                         \
        _Static_assert(sizeof(type) <= RUNTIME_LAYOUT_BYTES, "it has to fit"); \
        (type *)(descriptor)->layout;                                          \
    })

ALWAYS_INLINE bool file_range_has(struct file_range range, uint32_t file_offset)
{
    return file_offset - range.file_offset < range.size;
}
