/*
 * The intake turns the kernel side's records into a profile: it gives samples their weights, times
 * and labels. Thread-safe, and it never blocks for long.
 */
#pragma once

#include "bpf/records.h"
#include "sampler/cgroup_paths.h"
#include "sampler/sampler.h"
#include "stacks/collector.h"

struct intake;

/* It uses @cgroups, under its own lock, for as long as it lives. */
struct intake *intake_new(const struct sampler_options *options,
                          const struct collector_sources *sources, struct cgroup_paths *cgroups);
void intake_free(struct intake *intake);

void intake_sample(struct intake *intake, const struct sample_record *sample, bool deferred);

struct profile_totals intake_totals(struct intake *intake);
/* See collector_finishing_bytes(). */
uint64_t intake_finishing_bytes(struct intake *intake);
/* Everything since the last take. */
struct profile *intake_take(struct intake *intake);
