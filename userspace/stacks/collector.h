/*
 * The collector turns walked stacks into a profile, and keeps its totals. Live samples and
 * perf.data both end here. One thread uses it at a time.
 */
#pragma once

#include "profile/profile.h"
#include "stacks/context_table.h"
#include "stacks/waker_table.h"
#include "stacks/walked_stack.h"

/* Strings may be NULL. */
struct walked_sample {
    uint32_t stack_id; /* from collector_add_stack() */
    enum stop_reason stop;
    bool deferred;
    uint32_t pid;
    uint32_t tid;
    const char *process;
    const char *thread;
    const char *title;
    const char *executable;
    const struct context_section *context; /* or NULL */
    const char *cgroup;                    /* its path, from which the unit and container follow */
    const char *state;
    uint64_t lock;  /* any number that tells the futex from others, or 0. It is not saved. */
    uint32_t waker; /* the number of the wake-up that ended the wait, or 0 */
    int64_t weight;
    int64_t time_ns; /* 0 unless the profile is a timeline */
};

struct collector;

struct collector *collector_new(const struct name_sources *sources);
void collector_free(struct collector *collector);
AUTOPTR_DEFINE(collector, collector_free)

/* These never block. A stack's ID is good for any number of this collector's samples. */
uint32_t collector_add_stack(struct collector *collector, const struct walked_stack *stack);
void collector_add(struct collector *collector, const struct walked_sample *sample);
void collector_add_waker(struct collector *collector, const struct walked_waker *waker);
const struct profile_totals *collector_totals(const struct collector *collector);
/* What collector_finish() and symbolize_profile() will add to the heap: a high estimate. */
uint64_t collector_finishing_bytes(const struct collector *collector);

/*
 * Frees the collector and returns its profile, with kernel and JIT frames named, and native ones
 * ready for symbolize_profile(). The caller fills in the type, unit, period and times. May block,
 * but does not read the registry of binaries.
 */
struct profile *collector_finish(struct collector *collector);

/* For other columns than a count and a weight: set them here, and then finish with their values. */
struct profile *collector_profile(struct collector *collector);
/* In place of collector_add(): the row for the sample's stack and labels. Rows count from 0 up. */
uint32_t collector_add_row(struct collector *collector, const struct walked_sample *sample);
/* @values has each row's columns in turn. A row whose first is 0 is left out. */
struct profile *collector_finish_with(struct collector *collector, const int64_t *values);
