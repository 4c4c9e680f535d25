/* An executable mapping, as a walk sees it. */
#pragma once

#include "tables/types.h"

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

ALWAYS_INLINE bool code_range_has(const struct code_range *range, uint64_t runtime_pc)
{
    return runtime_pc - range->runtime_start < range->size;
}
