/*
 * The code cache: from an address to the blob that holds it, which is the interpreter, a compiled
 * method (an nmethod) or a stub.
 */
#pragma once

#include "tables/runtimes/java/state.h"

#define JAVA_FREE_SEGMENT 0xff
/* Each goes back by up to 254 segments. */
#define JAVA_MAX_HOPS 96
/* More than the stubs that run before the interpreter is made, and less than that. */
#define JAVA_EARLY_STUB_BYTES 16384

ALWAYS_INLINE uint64_t java_blob_field(struct language_walk *walk, uint64_t offset)
{
    return java_field(java_scratch(walk)->blob, JAVA_BLOB_COPY_BYTES,
                      java_layout(walk)->block_bytes + offset);
}

OUTLINED uint64_t java_part_at(struct language_walk *walk, uint64_t pointer_field,
                               uint64_t offset_field)
{
    if (!POINTERS_OK(walk))
        return 0;
    uint64_t base = pointer_field == JAVA_NO_FIELD ? java_state(walk)->blob
                                                   : java_blob_field(walk, pointer_field);
    return offset_field == JAVA_NO_FIELD ? base
                                         : base + (int32_t)java_blob_field(walk, offset_field);
}

ALWAYS_INLINE uint64_t java_part(struct language_walk *walk, const struct java_part *part)
{
    return java_part_at(walk, part->pointer_field, part->offset_field);
}

/* No other blob has so large a header. */
ALWAYS_INLINE bool java_blob_is_method(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    return (uint16_t)java_blob_field(walk, layout->blob_header_size) > layout->nmethod_id;
}

/* With the return address. 0 if the blob does not say. */
ALWAYS_INLINE uint64_t java_frame_bytes(struct language_walk *walk)
{
    uint64_t words = (uint32_t)java_blob_field(walk, java_layout(walk)->blob_frame_words);
    return words < JAVA_MAX_FRAME_BYTES / 8 ? 8 * words : 0;
}

ALWAYS_INLINE bool java_is_in_prologue(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    int64_t offset = (int64_t)(walk->regs.runtime_pc - java_part(walk, &layout->code));
    return offset < (int16_t)java_blob_field(walk, layout->blob_frame_complete);
}

/*
 * Copies the blob's header. Gives a number that differs for each blob that is ever at this address,
 * or 0 if there is none now. Freeing a blob changes only its block's header.
 */
ALWAYS_INLINE uint32_t java_open_blob(struct language_walk *walk, uint64_t blob)
{
    const struct java_layout *layout = java_layout(walk);
    struct java_state *state = java_state(walk);
    uint64_t *copy = java_scratch(walk)->blob, block = blob - layout->block_bytes;
    state->blob = 0;
    /* A small stub may be the last thing in the last page. */
    if (!language_read(walk, copy,
                       at_most(layout->block_bytes + layout->nmethod_bytes, JAVA_BLOB_COPY_BYTES),
                       block) &&
        (!language_read(walk, copy,
                        at_most(layout->block_bytes + layout->blob_bytes, JAVA_BLOB_COPY_BYTES),
                        block) ||
         java_blob_is_method(walk)))
        return 0;
    if (!(uint8_t)java_field(copy, JAVA_BLOB_COPY_BYTES, layout->block_used))
        return 0;
    uint64_t identity = (uint32_t)java_blob_field(walk, layout->blob_size);
    if (java_blob_is_method(walk))
        identity |= java_blob_field(walk, layout->nmethod_id) << 32;
    state->blob = blob;
    return state->blob_identity = (uint32_t)key_mix(blob, identity) | 1;
}

ALWAYS_INLINE void java_list_heaps(struct language_walk *walk)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t pointers = walk->load_bias + layout->code_heaps, count = 1;
    if (layout->major > 8) {
        uint64_t array = java_read(walk, pointers, 8);
        if (!array) /* the library is loaded, but no JVM has started */
            return;
        count = at_most(java_read(walk, array + layout->array_length, 4), JAVA_MAX_HEAPS);
        pointers = java_read(walk, array + layout->array_data, 8);
    }
    java_state(walk)->heap_count = (uint8_t)count;
    for (uint64_t i = 0; i < JAVA_MAX_HEAPS && i < java_state(walk)->heap_count; i++) {
        struct java_heap *heap = &java_scratch(walk)->heaps[i];
        uint64_t at = java_read(walk, pointers + 8 * i, 8);
        heap->low = java_read(walk, at + layout->heap_memory + layout->space_low, 8);
        heap->high = java_read(walk, at + layout->heap_memory + layout->space_high, 8);
        heap->address = at;
    }
}

/* The number of the heap that holds @address, or -1. */
ALWAYS_INLINE int java_find_heap(struct language_walk *walk, uint64_t address)
{
    if (!java_state(walk)->heap_count)
        java_list_heaps(walk);
    for (int i = 0; i < JAVA_MAX_HEAPS && i < java_state(walk)->heap_count; i++) {
        const struct java_heap *heap = &java_scratch(walk)->heaps[i];
        if (address >= heap->low && address < heap->high)
            return i;
    }
    return -1;
}

/* A heap has a byte for each segment, which says how far to go back towards its block's start. */
ALWAYS_INLINE uint64_t java_blob_in_heap(struct language_walk *walk, uint64_t index,
                                         uint64_t address)
{
    const struct java_layout *layout = java_layout(walk);
    const struct java_heap *heap = &java_scratch(walk)->heaps[opaque(index) % JAVA_MAX_HEAPS];
    uint64_t shift = java_read(walk, heap->address + layout->heap_segment_shift, 4) & 63;
    uint64_t map = java_read(walk, heap->address + layout->heap_segment_map + layout->space_low, 8);
    uint64_t at = map + ((address - heap->low) >> shift);
    for (int hop = 0; hop < JAVA_MAX_HOPS; hop++) {
        uint64_t back = java_read(walk, at, 1);
        if (back == JAVA_FREE_SEGMENT)
            break;
        if (!back)
            return heap->low + ((at - map) << shift) + layout->block_bytes;
        at -= back;
    }
    return 0;
}

ALWAYS_INLINE bool java_blob_has(struct language_walk *walk, uint64_t address)
{
    return address - java_state(walk)->blob <
           (uint32_t)java_blob_field(walk, java_layout(walk)->blob_size);
}

/* Of the blob that is open. */
ALWAYS_INLINE enum java_site_kind java_site_kind(struct language_walk *walk, uint64_t address)
{
    const struct java_layout *layout = java_layout(walk);
    if (java_blob_is_method(walk))
        return JAVA_COMPILED;
    uint64_t queue = java_global(walk, layout->interpreter); /* 0 while the JVM starts */
    if (queue && java_blob_has(walk, java_read(walk, queue + layout->queue_buffer, 8)))
        return JAVA_INTERPRETED;
    return address == java_global(walk, layout->call_stub_return) ? JAVA_CALL_STUB : JAVA_STUB;
}
