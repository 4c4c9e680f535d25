/*
 * Puts a thread's language frames among its native ones. Pure.
 *
 * Language frames come in runs, and one native frame, the run's host, is running each. A run with
 * an anchor belongs to the frame that holds that address. Other runs are paired in order with the
 * frames in the descriptor's loops. That starts from the root if both stacks are whole, since only
 * at the leaf can a loop be without its run, or a run without its loop. If the counts differ by
 * more than one, those runs' frames are marked as guesses. With RUNTIME_ON_STACK, the walk has
 * already given each run its host.
 *
 * A run goes just inside its host. The host gets FRAME_INTERPRETER, and so do the frames next to it
 * that are generated code or in the descriptor's helpers; the run goes inside those too. A run with
 * no host goes just inside the next run outwards, or else outside the last native frame.
 */
#pragma once

#include "tables/frame.h"
#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/records.h"

struct merge_input {
    const struct runtime_descriptor *runtime;
    uint32_t binary_id; /* the runtime's */
    bool both_whole;

    const uint64_t *native_frames; /* leaf first */
    const uint32_t *native_sps;    /* the low half of each one's stack pointer */
    uint32_t native_depth;

    const struct language_entry *entries;
    const uint64_t *language_frames; /* for each entry that is a frame, its word */
    uint32_t entry_count;
};

#define MAX_MERGED_FRAMES (MAX_USER_FRAMES + MAX_LANGUAGE_ENTRIES)

/* Has one of the interpreter's loops called anything? Then it is running some function. */
bool merge_expects_frames(const struct merge_input *input);

/* Returns how many frames it has put in @merged, leaf first. */
uint32_t merge_frames(const struct merge_input *input, uint64_t merged[MAX_MERGED_FRAMES]);
