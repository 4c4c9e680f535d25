/* What the walker reads from arm64 instructions, two at a time. */
#pragma once

#include "tables/aarch64/frames.h"

/* @before is the bytes that end at a return address. */
ALWAYS_INLINE bool arch_ends_in_direct_call(uint64_t before)
{
    return before >> 58 == 0x25; /* bl */
}

ALWAYS_INLINE bool arch_ends_in_indirect_call(uint64_t before)
{
    return (before >> 32 & 0xfefff000) == 0xd63f0000; /* blr, with or without authentication */
}

/* From the return address of a direct call to its target. */
ALWAYS_INLINE int64_t arch_call_distance(uint64_t before)
{
    return ((int64_t)(before << 6) >> 38) * 4 - 4;
}

/* stp x29, x30, [sp, #-n]! */
ALWAYS_INLINE bool arch_starts_frame(uint64_t code)
{
    return (code & 0xffe07fff) == 0xa9a07bfd;
}

/* Is the frame only its record? ldp x29, x30, [sp], #16; ret */
ALWAYS_INLINE bool arch_pops_record(uint64_t code)
{
    return code == 0xd65f03c0a8c17bfd;
}

/*
 * Where @code shows that the frame pointer is not this frame's: how far the CFA is above the stack
 * pointer. Otherwise -1.
 */
ALWAYS_INLINE int arch_frameless_depth(uint64_t code)
{
    if (arch_starts_frame(code) || (uint32_t)code == 0xd65f03c0) /* ret */
        return 0;
    /* mov x29, sp. The record's size is unknown, so 16 bytes, the commonest, is a guess. */
    return (uint32_t)code == 0x910003fd ? 16 : -1;
}

enum {
    ARCH_INSTRUCTION_ALIGNMENT = 4,
};
