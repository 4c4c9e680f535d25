/*
 * The memory watch says when a recording must end if it is still to be named and saved.
 *
 * That is when the profile, with what finishing it will take, fills its share of the limits; or
 * when others have left too little free for the finishing. The heap is measured, so whatever grows
 * with the recording is counted. All else that the sampler holds has a fixed bound.
 */
#pragma once

#include "sampler/sampler.h"

#define MEMORY_WATCH_PERIOD_MS 100

struct memory_watch {
    /* The last look at the machine and the cgroups, which is dearer than one at our own heap. */
    int64_t looked_at_us;
    uint64_t room_bytes, heap_bytes;
};

/* Call it before the recording starts. */
void memory_watch_init(struct memory_watch *watch);
/* Call it once in each period. Fails with the reason to end. */
bool memory_watch_check(struct memory_watch *watch, struct sampler *sampler, GError **error);

/* Is there too little left to make a copy of the profiles that have been taken? */
bool memory_is_half_spent(struct sampler *sampler);
/*
 * Once the sampler that gave @memory is closed, shares out what is free between the symbolizer's
 * worker and our heap. Returns the value for symbolize_options.heap_bytes.
 */
uint64_t memory_share_for_naming(struct sampler_memory memory);
