/* The steppers' half of thread_local.h. */
#pragma once

#include "tables/runtimes/language_walk.h"
#include "tables/runtimes/thread_local.h"

/* No program's heap starts this low, and no thread's static blocks are this large. */
#define THREAD_LOCAL_MAX_DISTANCE (1ULL << 22)

/* Leaves @block 0 if the thread has not used the module's variables yet. */
ALWAYS_INLINE bool thread_local_block(struct language_walk *walk,
                                      const struct thread_local_place *where, uint64_t module,
                                      uint64_t *block)
{
    uint64_t vector;
    if (!language_read(walk, block, 8, walk->thread_pointer + where->vector_offset))
        return false;
    vector = *block;
    if (!language_read(walk, block, 8, vector + where->length_offset))
        return false;
    bool is_listed = module <= *block;
    if (is_listed && !language_read(walk, block, 8, vector + module * where->entry_bytes))
        return false;
    if (!is_listed || *block == UINT64_MAX)
        *block = 0;
    return true;
}

/*
 * Reads the variable's first word, which is 0 if the thread has no copy yet. False if memory was
 * unreadable. A thread may still have the block of a library that was unloaded, so check the value.
 */
ALWAYS_INLINE bool thread_local_read(struct language_walk *walk,
                                     const struct thread_local_place *where, uint64_t *value)
{
    uint64_t slot[2] = {0}, form = where->form, address = walk->thread_pointer;
    if (form != THREAD_LOCAL_FIXED &&
        !language_read(walk, slot, sizeof(slot), walk->load_bias + where->slot_vaddr))
        return false;
    if (form == THREAD_LOCAL_DESCRIPTOR &&
        slot[1] + THREAD_LOCAL_MAX_DISTANCE >= 2 * THREAD_LOCAL_MAX_DISTANCE) {
        if (!language_read(walk, slot, sizeof(slot), slot[1]))
            return false;
        form = THREAD_LOCAL_MODULE;
    }
    if (form == THREAD_LOCAL_MODULE) {
        if (!thread_local_block(walk, where, slot[0], value))
            return false;
        if (!*value)
            return true;
        address = *value;
    }
    address += form == THREAD_LOCAL_IN_SLOT ? slot[0] : slot[1];
    return language_read(walk, value, 8, address + where->offset);
}
