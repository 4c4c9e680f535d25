/*
 * A frame, as a walk reports it: one word.
 *
 *   native code     flags | binary ID (23 bits) << 32 | file offset (32 bits)
 *   generated code  FRAME_JIT | flags | runtime address (56 bits)
 *
 * The address is inside the frame's current instruction: a return address has had 1 subtracted.
 */
#pragma once

#include "tables/types.h"

#define MAX_USER_FRAMES 1024

#define FRAME_JIT (1ULL << 63)
/* The step that found this frame was a guess. */
#define FRAME_GUESSED (1ULL << 62)

#define BINARY_ID_MASK 0x7fffffU
/* No binary has it: in the quick cache, it stands for the kernel. */
#define KERNEL_BINARY_ID BINARY_ID_MASK

ALWAYS_INLINE uint64_t frame_native(uint32_t binary_id, uint32_t file_offset)
{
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

ALWAYS_INLINE uint64_t frame_jit_runtime_pc(uint64_t frame)
{
    return frame & ((1ULL << 56) - 1);
}
