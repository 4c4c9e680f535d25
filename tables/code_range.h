/* An executable mapping, as a walk sees it. */
#pragma once

#include "tables/frame.h"

enum code_state {
    CODE_HAS_TABLE,
    CODE_GENERATED, /* anonymous, shared, or a file that is not ELF */
    CODE_PENDING,   /* its file has not been read yet */
    CODE_FILE_GONE,
    CODE_BAD_BINARY,
};

struct code_range {
    uint64_t runtime_start;
    uint64_t size;
    uint64_t runtime_base; /* file_offset = runtime_pc - runtime_base */
    uint32_t binary_id;    /* never 0 for a file that has been read */
    uint16_t state;        /* enum code_state */
    uint16_t is_runtime;   /* the binary has a descriptor whose frames are to be walked */
};

/* For CODE_GENERATED. It has a binary only if `perf inject --jit` made one to name it. */
ALWAYS_INLINE uint64_t generated_frame(const struct code_range *range, uint64_t runtime_pc)
{
    return range->binary_id
               ? frame_native(range->binary_id, (uint32_t)(runtime_pc - range->runtime_base))
               : frame_make(FRAME_JIT, runtime_pc);
}

ALWAYS_INLINE bool code_range_has(const struct code_range *range, uint64_t runtime_pc)
{
    return runtime_pc - range->runtime_start < range->size;
}
