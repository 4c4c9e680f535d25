/*
 * Raw stacks: the distinct stacks of a recording, as the walks gave them.
 *
 * Adding one costs a single hash lookup. Turning their words into a profile's locations, which
 * means naming kernel and JIT code, waits until the recording ends.
 */
#pragma once

#include "stacks/collector.h"

struct raw_stacks;

/* @profile gets the mappings and locations. */
struct raw_stacks *raw_stacks_new(struct profile *profile, const struct collector_sources *sources);
void raw_stacks_free(struct raw_stacks *stacks);

/* Equal stacks get equal numbers, from 0 up. */
uint32_t raw_stacks_add(struct raw_stacks *stacks, const struct walked_sample *sample);

/* What resolving and naming the stacks will add to the heap, estimated on the high side. */
uint64_t raw_stacks_finishing_bytes(const struct raw_stacks *stacks);

/* For each number, the profile's stack. The caller frees the array. Spoils @stacks. */
uint32_t *raw_stacks_resolve(struct raw_stacks *stacks);
