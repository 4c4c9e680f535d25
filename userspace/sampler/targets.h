/*
 * The target's processes, each with probes of its own, so that no other process traps.
 *
 * The kernel side tells of each fork, exec and exit, and the caller passes those on. In a heap
 * profile, the files to probe are those that a process maps, so its mappings are read often after
 * an exec and then every few seconds. Once started, all of that keeps to attach_budget.h. One
 * thread uses this at a time.
 */
#pragma once

#include "bpf/probe_records.h"
#include "sampler/target_process.h"

struct targets;

/* With a group in @attacher it seeks allocators. Else it probes those of @files that are not wide.
 */
struct targets *targets_new(GPtrArray *files, struct attacher attacher);
/* Takes every probe out. */
void targets_free(struct targets *targets);

/* A process that is running. One that is known is left as it is. */
void targets_add(struct targets *targets, pid_t pid);
/* One that is about to exec the first of @paths, which will load the rest. */
void targets_add_command(struct targets *targets, pid_t pid, char **paths);
/*
 * Those that were added so far have their probes. Fails if one that --probe is for has not. Later
 * failures are printed as soon as they are known.
 */
bool targets_start(struct targets *targets, GError **error);

/* @apart_ns is as in notice_relay.h. */
void targets_notice(struct targets *targets, const struct target_notice *notice, uint64_t apart_ns);
/* Gives every process these probes, in place of the file-wide ones. */
void targets_narrow(struct targets *targets);
/* Does what is due. Returns the monotonic time at which more will be. */
int64_t targets_work(struct targets *targets);
/* Call now and then: lets go of the allocators that no process maps any more. */
void targets_release_files(struct targets *targets);

bool targets_have(const struct targets *targets, pid_t pid);
/* Sets all but the hits and their cost. */
void targets_read_times(const struct targets *targets, struct probe_cost *cost);
/* Once, at the end. struct heap_span: when processes allocated whose frees were not all seen. */
GArray *targets_take_unwatched(struct targets *targets);
