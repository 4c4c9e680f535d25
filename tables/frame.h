/*
 * A frame, as a walk reports it: one word, with its kind in the top bits. Each kind has a namer in
 * userspace/stacks/namers.c.
 *
 * An address is inside the frame's current instruction: a return address has had 1 subtracted.
 */
#pragma once

#include "tables/types.h"

#define MAX_USER_FRAMES 1024

/* What a frame's low 56 bits hold. */
enum frame_kind {
    FRAME_NATIVE,   /* binary ID (23 bits) << 32 | file offset (32 bits) */
    FRAME_KERNEL,   /* the address, whose other bits are all ones */
    FRAME_JIT,      /* the address in generated code */
    FRAME_LANGUAGE, /* the code's number in the profile (24 bits) << 32 | position (32 bits) */
    FRAME_RUN,      /* nothing: it is all the generated code that a run of language frames is in */
    FRAME_KIND_COUNT,
};

#define FRAME_KIND_SHIFT 58
/* The frame is the runtime's own, and was running the language frames just inside it. */
#define FRAME_INTERPRETER (1ULL << 57)
/* The step that found this frame was a guess. */
#define FRAME_GUESSED (1ULL << 56)
#define FRAME_VALUE_MASK (FRAME_GUESSED - 1)

#define BINARY_ID_MASK 0x7fffffU
/* No binary has it: in the quick cache, it stands for the kernel. */
#define KERNEL_BINARY_ID BINARY_ID_MASK

ALWAYS_INLINE uint64_t frame_make(enum frame_kind kind, uint64_t value)
{
    return (uint64_t)kind << FRAME_KIND_SHIFT | (value & FRAME_VALUE_MASK);
}

ALWAYS_INLINE enum frame_kind frame_kind(uint64_t frame)
{
    return (enum frame_kind)(frame >> FRAME_KIND_SHIFT);
}

ALWAYS_INLINE uint64_t frame_value(uint64_t frame)
{
    return frame & FRAME_VALUE_MASK;
}

ALWAYS_INLINE uint64_t frame_native(uint32_t binary_id, uint32_t file_offset)
{
    _Static_assert(FRAME_NATIVE == 0, "the commonest kind costs no instruction");
    return (uint64_t)binary_id << 32 | file_offset;
}

ALWAYS_INLINE uint32_t frame_binary_id(uint64_t frame)
{
    return (frame >> 32) & BINARY_ID_MASK;
}

ALWAYS_INLINE uint32_t frame_file_offset(uint64_t frame)
{
    return (uint32_t)frame;
}

ALWAYS_INLINE uint64_t frame_kernel_address(uint64_t frame)
{
    return frame | ~FRAME_VALUE_MASK;
}
