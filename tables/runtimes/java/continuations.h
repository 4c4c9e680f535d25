/*
 * The older frames of a virtual thread. When it parks, its frames go to chunks in the heap, and it
 * takes them back a few at a time. The oldest that is on the stack then returns to a stub. Above
 * its arguments is the carrier's entry, which leads to the continuation and its chunks.
 *
 * In a chunk, a frame's pointers to itself and its neighbours are distances in words.
 */
#pragma once

#include "tables/runtimes/java/callers.h"

/* Below the entry's frame pointer. */
#define JAVA_ENTRY_BYTES 64
#define JAVA_CONTINUATION_DEPTH 48

/*
 * No table has the fields of Java objects. These are Continuation.tail and those of StackChunk, for
 * each size of header and of reference. The right row is the one whose chunk points back.
 */
struct java_chunk_form {
    uint8_t reference_bytes, tail, sp, parent, frames; /* `bottom` follows sp, and `cont` parent */
};
/* The last two are the two before, with the references of generational ZGC. */
#define JAVA_CHUNK_FORMS 6
#define JAVA_FIRST_COLOURED_FORM 4

ALWAYS_INLINE struct java_chunk_form java_chunk_form(uint64_t index)
{
    bool has_compact_header = index & 1;
    if (index < 2)
        return has_compact_header ? (struct java_chunk_form){4, 28, 20, 36, 48}
                                  : (struct java_chunk_form){4, 32, 24, 40, 48};
    return (struct java_chunk_form){8, 48, has_compact_header ? 20 : 24, 40, 56};
}

ALWAYS_INLINE uint64_t java_reference(struct language_walk *walk, uint64_t address, uint64_t bytes)
{
    const struct java_layout *layout = java_layout(walk);
    uint64_t value = java_read(walk, address, bytes);
    if (value && bytes == 4)
        return java_global(walk, layout->heap_base) +
               (value << (java_read(walk, walk->load_bias + layout->heap_shift, 4) & 63));
    /* Generational ZGC shifts an address left, until its lowest bit is above the one colour. */
    uint64_t colours = value >> 12 & 15;
    if (java_state(walk)->chunks.form >= JAVA_FIRST_COLOURED_FORM)
        return value >> (colours & 1 ? 13 : colours & 2 ? 14 : colours & 4 ? 15 : 16);
    return value;
}

/*
 * At a run's first frame. A thread that is parking has its frames both on the stack and in a chunk.
 * It parks in a wrapper that has the smallest frame, and from 25 also in calls to the JVM itself.
 */
ALWAYS_INLINE bool java_may_be_parking(struct language_walk *walk)
{
    if (java_state(walk)->site.flags & JAVA_IN_WRAPPER)
        return java_frame_bytes(walk) <= 16;
    return !walk->regs.interrupted && java_layout(walk)->major >= 25;
}

/* At the stub that a virtual thread's oldest frame returns to. */
ALWAYS_INLINE enum stop_reason java_enter_heap(struct language_walk *walk)
{
    struct java_state *state = java_state(walk);
    state->chunks.entry_fp = (walk->regs.value[REG_SP] & ~15ULL) + JAVA_ENTRY_BYTES;
    state->chunks.form = 0;
    state->chunks.is_first = true;
    return java_go(walk, JAVA_FIND_CHUNK);
}

/* Neither the size of the arguments nor the form is known, so each is tried with each. */
ALWAYS_INLINE enum stop_reason java_try_other_chunk(struct language_walk *walk, bool may_be_entry)
{
    struct java_state *state = java_state(walk);
    if (may_be_entry && ++state->chunks.form < JAVA_CHUNK_FORMS)
        return STOP_NONE;
    state->chunks.form = 0;
    state->chunks.entry_fp += 16;
    return state->chunks.entry_fp - walk->regs.value[REG_SP] < JAVA_MAX_ARGUMENT_BYTES
               ? STOP_NONE
               : java_reject(walk, STOP_VIRTUAL_THREAD);
}

/* Goes on to the next chunk's newest frame, or to the carrier. */
OUTLINED enum stop_reason java_find_chunk(struct language_walk *walk)
{
    if (!POINTERS_OK(walk))
        return STOP_BAD_FRAME;
    struct java_state *state = java_state(walk);
    struct java_chunk_form form = java_chunk_form(state->chunks.form);
    uint64_t fp = state->chunks.entry_fp;
    if (state->chunks.is_first &&
        java_read(walk, fp + 8, 8) - walk->regs.runtime_pc + JAVA_MAX_CACHE_BYTES >=
            2 * JAVA_MAX_CACHE_BYTES)
        return java_try_other_chunk(walk, false);
    uint64_t continuation = java_read(walk, fp - JAVA_CONTINUATION_DEPTH, 8);
    uint64_t chunk = java_reference(
        walk, state->chunks.is_first ? continuation + form.tail : state->chunks.chunk + form.parent,
        form.reference_bytes);
    state->chunks.end = 0;
    if (!chunk && !state->chunks.is_first) {
        java_move(walk, java_read(walk, fp + 8, 8), fp + 16, java_read(walk, fp, 8), 0);
        return STOP_NONE;
    }
    if (!chunk || java_reference(walk, chunk + form.parent + form.reference_bytes,
                                 form.reference_bytes) != continuation)
        return state->chunks.is_first ? java_try_other_chunk(walk, true) : STOP_VIRTUAL_THREAD;

    state->chunks.chunk = chunk;
    state->chunks.is_first = false;
    state->edge.unproven_frames = 0;
    uint64_t bounds = java_read(walk, chunk + form.sp, 8);
    uint64_t sp = chunk + form.frames + 8ULL * (uint32_t)bounds;
    uint64_t end = chunk + form.frames + 8 * (bounds >> 32);
    if (sp < end) {
        state->chunks.end = end;
        fp = sp - 16 + 8 * java_stack(walk, sp - 16);
        java_move(walk, java_stack(walk, sp - 8), sp, fp, 0);
    }
    return STOP_NONE;
}

/* Is the frame that has just been added the last in its chunk? @sp is its caller's. */
ALWAYS_INLINE bool java_ends_chunk(struct language_walk *walk, uint64_t sp)
{
    const struct java_state *state = java_state(walk);
    if (state->site.kind != JAVA_INTERPRETED)
        return sp + 16 >= state->chunks.end;
    /* Its arguments are the first of its locals, whose address is just above its position. */
    uint64_t fp = walk->regs.value[REG_FP];
    return fp + 8 * java_stack(walk, fp - java_layout(walk)->bcp_depth + 8) + 8 >=
           state->chunks.end;
}
