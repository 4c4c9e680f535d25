/*
 * The wakers of one profile, and the join of each wait with its waker.
 *
 * The kernel side numbers each wake-up that it walks. The waker's stack and the waits that carry
 * its number arrive apart, in any order. Equal wakers share an ID, so that their waits can merge.
 */
#pragma once

#include "profile/profile.h"

struct walked_waker {
    uint32_t number;
    uint32_t stack_id; /* the stack table's */
    enum stop_reason stop;
    bool is_outsider; /* not of the target: only its name is kept */
    const char *process;
};

/* Gets each wait, once, with its waker's ID in the sample's `waker`. */
typedef void (*wait_sink)(const struct profile_sample *wait, void *context);

struct waker_table;

struct waker_table *waker_table_new(struct profile *profile, wait_sink sink, void *context);
void waker_table_free(struct waker_table *table);

void waker_table_add(struct waker_table *table, const struct walked_waker *waker);
/* @number may be an enum waker_number. */
void waker_table_join(struct waker_table *table, const struct profile_sample *wait,
                      uint32_t number);
/* Gives up on the wakers that have not come. */
void waker_table_flush(struct waker_table *table);

/*
 * Turns the ID in @wait into the profile's stack and labels. @stacks is from stack_table_resolve().
 */
void waker_table_resolve(struct waker_table *table, struct profile_sample *wait,
                         const uint32_t *stacks);
