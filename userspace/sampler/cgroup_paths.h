/*
 * From the cgroup ID in a sample to the cgroup's path, as bpf/cgroups.h reported it.
 *
 * Paths are cached by ID, which the kernel never reuses. One is forgotten only after 8,192 others
 * have come since it was last asked for, and the kernel side then reports it again. One thread uses
 * this at a time.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct cgroup_paths;
struct sampler_bpf;

/* Before @skeleton is loaded. */
void cgroup_paths_configure(struct sampler_bpf *skeleton);

/* @skeleton is loaded, and stays so for as long as paths are asked for. */
struct cgroup_paths *cgroup_paths_open(struct sampler_bpf *skeleton, GError **error);
void cgroup_paths_close(struct cgroup_paths *paths);

/* From the machine's root cgroup, or NULL if unknown. Good until the next call. */
const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id);
