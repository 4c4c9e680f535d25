/*
 * The profile that is being collected. It decodes finished samples, from any thread, and gives them
 * their times and labels. It never blocks for long.
 */
#pragma once

#include "bpf/records.h"
#include "sampler/cgroup_paths.h"
#include "sampler/options.h"
#include "stacks/collector.h"

struct live_profile;

/* It uses @cgroups, under its own lock, for as long as it lives. */
struct live_profile *live_profile_new(const struct sampler_options *options,
                                      const struct name_sources *sources,
                                      struct cgroup_paths *cgroups);
void live_profile_free(struct live_profile *live);

void live_profile_add(struct live_profile *live, const struct sample_record *record, bool deferred);
void live_profile_add_heap(struct live_profile *live, const struct heap_record *record);
/* See heap_ledger_disown(). @spans may be NULL. */
void live_profile_disown_heap(struct live_profile *live, const GArray *spans);
/* True if the kernel side must now forget which code it has sent. */
bool live_profile_add_code(struct live_profile *live, const struct code_record *record,
                           size_t size);

struct profile_totals live_profile_totals(struct live_profile *live);
/* See collector_finishing_bytes(). */
uint64_t live_profile_finishing_bytes(struct live_profile *live);
/* Everything since the last take. A heap profile can be taken only once. */
struct profile *live_profile_take(struct live_profile *live);
