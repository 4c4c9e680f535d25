/* What the walker reads from x86-64 instructions, eight bytes at a time. */
#pragma once

#include "tables/x86_64/frames.h"

/* The size of the `call *operand` that @code starts with, prefixes aside, or 0. */
ALWAYS_INLINE uint64_t indirect_call_size(uint64_t code)
{
    if ((code & 0x38ff) != 0x10ff)
        return 0;
    uint64_t mod = code >> 14 & 3, rm = code >> 8 & 7, base = code >> 16 & 7;
    if (mod == 3)
        return 2;
    bool has_sib = rm == 4;
    bool has_disp32 = mod == 2 || (mod == 0 && (has_sib ? base : rm) == 5);
    return 2 + has_sib + (mod == 1) + 4 * has_disp32;
}

/* @before is the bytes that end at a return address. */
ALWAYS_INLINE bool arch_ends_in_direct_call(uint64_t before)
{
    return (before >> 24 & 0xff) == 0xe8;
}

OUTLINED bool arch_ends_in_indirect_call(uint64_t before)
{
    for (uint64_t size = 2; size <= 7; size++)
        if (indirect_call_size(before >> (64 - 8 * size)) == size)
            return true;
    return false;
}

/* From the return address of a direct call to its target. */
ALWAYS_INLINE int64_t arch_call_distance(uint64_t before)
{
    return (int32_t)(before >> 32);
}

/* push %rbp; mov %rsp, %rbp, in either encoding */
ALWAYS_INLINE bool arch_starts_frame(uint64_t code)
{
    return (uint32_t)code == 0xe5894855 || (uint32_t)code == 0xec8b4855;
}

/* Is the frame only its record? pop %rbp; ret, perhaps after call *%reg. */
ALWAYS_INLINE bool arch_pops_record(uint64_t code)
{
    return (uint16_t)code == 0xc35d || (code & 0xfffff8ff) == 0xc35dd0ff;
}

/*
 * Where @code shows that the frame pointer is not this frame's: how far the CFA is above the stack
 * pointer. Otherwise -1.
 */
OUTLINED int arch_frameless_depth(uint64_t code)
{
    if (arch_starts_frame(code))
        return 8;
    if (arch_starts_frame(code << 8 | 0x55))
        return 16;
    if ((code & 0xf8ff) == 0xd0ff) /* call *%reg */
        code >>= 16;
    int depth = 8;
    if ((code & 0x87ffffff) == 0xc48348) { /* add $n, %rsp */
        depth += (int)(code >> 24 & 0x7f);
        code >>= 32;
    }
    if ((code & 0xf8) == 0x58 && (code & 0xff) != 0x5d) { /* pop, but not of %rbp */
        depth += 8;
        code >>= 8;
    }
    return (code & 0xfe) == 0xc2 ? depth : -1; /* ret */
}

enum {
    ARCH_INSTRUCTION_ALIGNMENT = 1,
};
