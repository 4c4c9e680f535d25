/*
 * Limits: every size that a sampler keeps to, worked out once from its options and the memory that
 * there is.
 *
 * The budget is the bound in the options, or three quarters of the free memory if that is less.
 * What cannot shrink is taken from it first, then the rings, the tables and the held samples. The
 * workers and the profile share the rest.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/options.h"

#define DEFAULT_MEMORY_BYTES (4096 * MIB)

struct limits {
    uint64_t total_bytes;

    uint32_t samples_ring_bytes, misses_ring_bytes;
    uint32_t percpu_ring_bytes; /* for each CPU */
    int drain_period_ms;        /* the longest that a sample waits in a ring */

    uint64_t table_bytes; /* of the arenas */
    uint64_t held_bytes;  /* of deferred samples that wait for a table */
    uint64_t heap_bytes;  /* all our other memory: the profile, also while it is saved */
    /* Of that, language code: in each generation of what was sent, and from one process in a
     * profile. */
    uint64_t code_bytes;
    uint64_t worker_bytes;      /* for each worker */
    uint64_t lone_worker_bytes; /* for one that tries again alone, if that much is free then */
    unsigned loaders;
    bool has_spare_loader; /* for small files, while large ones keep all the others busy */

    /* Otherwise a table is loaded only once a sample needs it, unless its file is large. */
    bool preloads;
    unsigned files; /* how many are remembered */
    /* In ticks of shared_state.clock: when a file that no sample has needed is forgotten. */
    uint64_t loaded_file_ticks, unloaded_file_ticks;
};

/* What the limits depend on, apart from the options. */
struct resources {
    uint64_t room_bytes; /* memory_room_bytes() */
    unsigned cpus;
};

struct resources resources_now(void);

/* Fails if the budget is too small to record at all. */
bool limits_compute(const struct sampler_options *options, struct resources resources,
                    struct limits *limits, GError **error);
