/*
 * The collector turns walked stacks into a profile, and keeps its totals. Live samples and
 * perf.data both end here. One thread uses it at a time.
 */
#pragma once

#include "profile/profile.h"

/* Strings may be NULL. */
struct walked_sample {
    const uint64_t *user_frames; /* tables/frame.h words, leaf first */
    uint32_t user_depth;
    const uint64_t *kernel_pcs; /* leaf first; all but the first are return addresses */
    uint32_t kernel_depth;
    enum stop_reason stop;
    bool deferred;
    bool from_tracepoint; /* the kernel stack starts inside the tracing machinery */
    bool from_timer;      /* or inside the interrupt that ran a timer */
    uint32_t pid;
    uint32_t tid;
    const char *process;
    const char *thread;
    const char *title;
    const char *cgroup; /* its path, from which the unit and container follow */
    const char *state;
    int64_t weight;
    int64_t time_ns; /* 0 unless the profile is a timeline */
};

/* What a frame's binary ID stands for. */
struct code_source {
    struct binary *binary; /* NULL if the file could not be read: addresses stay file offsets */
    const char *path;
};

struct kernel_symbols;
struct jit_symbols;

struct collector_sources {
    /* Asked once for each ID in each profile. The collector takes its own reference. */
    struct code_source (*find_code)(uint32_t binary_id, void *context);
    void *context;
    struct kernel_symbols *kernel; /* may be NULL */
    struct jit_symbols *jit;       /* may be NULL */
};

struct collector;

struct collector *collector_new(const struct collector_sources *sources);
void collector_free(struct collector *collector);
AUTOPTR_DEFINE(collector, collector_free)

/* Never blocks. */
void collector_add(struct collector *collector, const struct walked_sample *sample);
const struct profile_totals *collector_totals(const struct collector *collector);
/* What collector_finish() and symbolize_profile() will add to the heap: a high estimate. */
uint64_t collector_finishing_bytes(const struct collector *collector);

/*
 * Frees the collector and returns its profile, with kernel and JIT frames named, and native ones
 * ready for symbolize_profile(). The caller fills in the type, unit, period and times. May block,
 * but does not call find_code().
 */
struct profile *collector_finish(struct collector *collector);
