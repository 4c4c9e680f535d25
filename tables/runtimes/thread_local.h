/*
 * A thread-local variable of a binary: finding it in the file, and reading a thread's copy.
 *
 * Such variables are rarely exported, so one may be named by a small function that uses it.
 */
#pragma once

#include "tables/types.h"

/* The variable is `offset` bytes past: */
enum thread_local_form {
    THREAD_LOCAL_NONE,
    THREAD_LOCAL_FIXED,      /* thread pointer */
    THREAD_LOCAL_IN_SLOT,    /* thread pointer + slot[0] */
    THREAD_LOCAL_MODULE,     /* the block of module slot[0], + slot[1] */
    THREAD_LOCAL_DESCRIPTOR, /* thread pointer + slot[1]; or, if that is a pointer, as a module's */
};

struct thread_local_place {
    uint64_t slot_vaddr; /* two words of the GOT */
    int32_t offset;
    uint8_t form; /* enum thread_local_form */
    /* The C library's vector of each module's block. */
    int8_t vector_offset; /* from the thread pointer to its address */
    int8_t length_offset; /* from its start to the number of its last entry */
    uint8_t entry_bytes;
};
_Static_assert(sizeof(struct thread_local_place) == 16, "a descriptor has no padding");

struct image;
struct region;

/* The first thread-local that the exported @function uses. False if there is none. */
bool thread_local_find(const struct image *image, const char *function,
                       struct thread_local_place *where);
/* The same for any function's @code. */
bool thread_local_find_in(const struct image *image, struct region code,
                          struct thread_local_place *where);
/* One that is exported itself. False if it is not, or is in a library that never uses it. */
bool thread_local_find_export(const struct image *image, const char *name,
                              struct thread_local_place *where);
