/*
 * The sampler: the BPF programs, their events, and the threads that drain and feed them.
 *
 * It runs on threads of its own, which block all signals, so the caller may block as it likes
 * without losing a sample. One thread calls these functions. workers_init() comes first.
 */
#pragma once

#include "profile/profile.h"
#include "sampler/modes.h"

#include <sys/types.h>

enum sampler_scope {
    SCOPE_MACHINE,
    SCOPE_CGROUP,    /* cgroup_path, and the cgroups below it */
    SCOPE_PROCESSES, /* pids, and their descendants, present and future */
    SCOPE_COMMAND,   /* pids[0], a child that is waiting to exec: from its exec on */
};

struct sampler_options {
    enum sampler_mode mode;
    unsigned frequency_hz;
    const char *event; /* SAMPLE_EVENT */
    char **probes;     /* SAMPLE_PROBES: FILE:FUNCTION */

    enum sampler_scope scope;
    const char *cgroup_path; /* a folder in the cgroup2 file system, or a path below its root */
    const pid_t *pids;
    size_t pid_count;

    const char *cache_dir;
    uint64_t memory_bytes, table_memory_bytes; /* 0 for the default */
    bool continuous; /* it runs for months, so it should cost little: see limits.c */
    bool timeline;
    bool titles;
};

struct sampler;

/* Loads the BPF programs and checks them against this kernel. Samples nothing yet. */
struct sampler *sampler_open(const struct sampler_options *options, GError **error);
void sampler_close(struct sampler *sampler);
AUTOPTR_DEFINE(sampler, sampler_close)

/* Gets the tables of a program, its interpreter and the libraries in @paths ready. */
void sampler_preload(struct sampler *sampler, char **paths);

bool sampler_start(struct sampler *sampler, GError **error);
/* Changes the rate with no gap. Take the profile first: one profile has one period. */
bool sampler_set_frequency(struct sampler *sampler, unsigned frequency_hz, GError **error);
/* Stops sampling, and finishes every sample that is under way. */
void sampler_stop(struct sampler *sampler);

struct sampler_memory {
    uint64_t total_limit_bytes, heap_limit_bytes, worker_limit_bytes; /* see limits.h */
    uint64_t held_bytes;                                              /* of deferred samples, now */
    uint64_t finishing_bytes; /* what taking and naming the profile would add */
};
struct sampler_memory sampler_memory(struct sampler *sampler);

/* The totals since the last take. */
struct profile_totals sampler_totals(struct sampler *sampler);
/* Everything since the last take, with no gap, ready for symbolize_profile(). */
struct profile *sampler_take(struct sampler *sampler);
