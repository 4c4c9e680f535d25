/*
 * The target's processes, each with probes of its own, so that no other process traps.
 *
 * The kernel side tells of each fork, exec and exit, and the caller passes those on. In a heap
 * profile, the files to probe are those that a process maps, so its mappings are read often after
 * an exec and then every few seconds. One thread uses this at a time.
 */
#pragma once

#include "bpf/probe_records.h"
#include "sampler/probe_cost.h"
#include "sampler/probed_files.h"

struct targets;

/* Unless @seeks_allocators, every process gets those of @files that are not probed file-wide. */
struct targets *targets_new(GPtrArray *files, bool seeks_allocators, int program_fd,
                            struct uprobe_closer *closer);
/* Takes every probe out. */
void targets_free(struct targets *targets);

/* A process that is running. One that is known is left as it is. */
void targets_add(struct targets *targets, pid_t pid);
/* One that is about to exec the first of @paths, which will load the rest. */
void targets_add_command(struct targets *targets, pid_t pid, char **paths);
void targets_notice(struct targets *targets, const struct target_notice *notice);
/* Gives every process these probes, in place of the file-wide ones. */
void targets_narrow(struct targets *targets);
/* Does what is due. Returns the monotonic time at which more will be. */
int64_t targets_work(struct targets *targets);

bool targets_have(const struct targets *targets, pid_t pid);
/* The first reason that a process could not be probed; or NULL. */
const GError *targets_error(const struct targets *targets);
/* From now on, such a reason is printed as soon as it is known. */
void targets_tell_errors(struct targets *targets);
/* Sets all but the hits and their cost. */
void targets_read_times(const struct targets *targets, struct probe_cost *cost);
