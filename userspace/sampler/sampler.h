/*
 * The sampler: the BPF programs, their events, and the threads that drain and feed them.
 *
 * It runs on threads of its own, which block all signals, so the caller may block as it likes
 * without losing a sample. One thread calls these functions. workers_init() comes first.
 *
 * A sample goes one way, and no stage calls an earlier one:
 *
 *   rings -> drain -> miss handler, if it was deferred -> live profile -> collector, stack table
 *
 * Binaries are loaded beside that path (files.h). The miss handler enters them in the registry
 * (binaries/binary_ids.h), and the live profile's namers read them there.
 *
 * Lock order. A thread that holds a lock may take only those to the right of it:
 *
 *   drain -> live profile -> binary IDs, binary store, kernel symbols, JIT symbols
 *   drain -> miss handler
 *   a shortage's retry (base/shortage.c) -> program.passing, program.inspecting, the miss handler,
 *                                           and the locks of base/pool.c and binaries/
 *
 * No other two nest. The drain only tries sampler.events_lock, and a pass lets go of
 * program.passing before it drains or waits for the miss handler.
 */
#pragma once

#include "profile/profile.h"
#include "sampler/options.h"

struct sampler;

/* Loads the BPF programs and checks them against this kernel. Samples nothing yet. */
struct sampler *sampler_open(const struct sampler_options *options, GError **error);
void sampler_close(struct sampler *sampler);
AUTOPTR_DEFINE(sampler, sampler_close)

/* Gets the tables of a program, its interpreter and the libraries in @paths ready. */
void sampler_preload(struct sampler *sampler, char **paths);

/* For a start that is put off: from here on, the target's new processes are part of it. */
bool sampler_follow_target(struct sampler *sampler, GError **error);
bool sampler_start(struct sampler *sampler, GError **error);
/* Changes the rate with no gap. Take the profile first: one profile has one period. */
bool sampler_set_frequency(struct sampler *sampler, unsigned frequency_hz, GError **error);
/* Stops sampling, and finishes every sample that is under way. */
void sampler_stop(struct sampler *sampler);

/* After sampler_stop(): lines on what any probes cost the target and missed; or NULL. */
char *sampler_describe_probes(struct sampler *sampler);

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
