/*
 * A task's cgroup: its ID goes in each sample, and its path to userspace before the first of them.
 *
 * The path is read from the kernel's own tree. So it needs no mounted file system, starts at the
 * machine's root in any cgroup namespace, and is known even if the cgroup is removed at once.
 */
#pragma once

#include "bpf/cgroup_report.h"
#include "bpf/files.h"

/* IDs are unique only within a hierarchy, but one machine's samples all use the same. */
const volatile bool only_cgroup_v1;

/* A two-way cache of IDs. One that falls out, or that userspace clears, is reported again. */
#define REPORTED_CGROUP_BITS 11
uint64_t reported_cgroups[1 << REPORTED_CGROUP_BITS][2] __attribute__((aligned(16)));

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, CGROUP_RING_BYTES);
} cgroup_reports SEC(".maps");

/* Of version 1's hierarchies, that of `pids` has both systemd's units and runtimes' containers. */
ALWAYS_INLINE uint64_t pids_cgroup(uint64_t task)
{
    const struct css_set *set = KERNEL_READ(task_struct, task, cgroups);
    uint64_t state, slot = (uint64_t)set + bpf_core_field_offset(struct css_set, subsys) +
                           8 * bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id);
    bpf_probe_read_kernel(&state, sizeof(state), (void *)slot);
    return (uint64_t)KERNEL_READ(cgroup_subsys_state, state, cgroup);
}

/* A file report is not under way, so its space holds ours, and `dentry` the cgroup to name next. */
ALWAYS_INLINE struct cgroup_report *cgroup_report_in(struct miss_space *space)
{
    _Static_assert(sizeof(struct cgroup_report) <= sizeof(space->file), "it borrows that space");
    return (struct cgroup_report *)&space->file;
}

/* Appends one name. Stops at the root, which has none, or when out of room. */
static long cgroup_path_loop(uint32_t index __attribute__((unused)), struct miss_space **context)
{
    struct miss_space *space = *context;
    uint64_t cgroup = space->dentry, length = space->path_length;
    uint64_t parent = (uint64_t)KERNEL_READ(cgroup, cgroup, self.parent);
    if (!parent || length > CGROUP_PATH_BYTES - MAX_NAME_BYTES)
        return 1;
    char *end =
        cgroup_report_in(space)->names + at_most(length, CGROUP_PATH_BYTES - MAX_NAME_BYTES);
    long size =
        bpf_probe_read_kernel_str(end, MAX_NAME_BYTES, KERNEL_READ(cgroup, cgroup, kn, name));
    if (size <= 0)
        return 1;
    space->path_length = length + (uint64_t)size;
    space->dentry = parent;
    return 0;
}

OUTLINED bool report_cgroup(uint64_t cgroup, uint32_t workspace)
{
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (!space)
        return false;
    space->dentry = cgroup;
    space->path_length = 0;
    struct miss_space *context = space;
    bpf_loop(MAX_PATH_STEPS, cgroup_path_loop, &context, 0);

    struct cgroup_report *report = cgroup_report_in(space);
    report->id = KERNEL_READ(cgroup, cgroup, kn, id);
    report->whole = !KERNEL_READ(cgroup, space->dentry, self.parent);
    uint64_t size = __builtin_offsetof(struct cgroup_report, names) + space->path_length;
    return bpf_ringbuf_output(&cgroup_reports, report, at_most(size, sizeof(*report)),
                              BPF_RB_NO_WAKEUP) == 0;
}

/* IDs rise in even strides, so they are mixed first. */
ALWAYS_INLINE uint64_t *reported_pair(uint64_t id)
{
    return reported_cgroups[id * 0x9e3779b97f4a7c15 >> (64 - REPORTED_CGROUP_BITS)];
}

/* The ID of the cgroup of the task at @task, which is reported if it is new. */
OUTLINED uint64_t identify_cgroup_at(uint64_t task, uint32_t workspace)
{
    bool v1 = only_cgroup_v1 && bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id);
    uint64_t cgroup =
        v1 ? pids_cgroup(task) : (uint64_t)KERNEL_READ(task_struct, task, cgroups, dfl_cgrp);
    uint64_t id = KERNEL_READ(cgroup, cgroup, kn, id), *pair = reported_pair(id);
    if (pair[0] != id && pair[1] != id && report_cgroup(cgroup, workspace)) {
        pair[1] = pair[0];
        pair[0] = id;
    }
    return id;
}

/* The same, and in the usual case with no call. */
ALWAYS_INLINE uint64_t identify_cgroup(struct task_struct *task, uint32_t workspace)
{
    uint64_t id = task->cgroups->dfl_cgrp->kn->id;
    return !only_cgroup_v1 && reported_pair(id)[0] == id
               ? id
               : identify_cgroup_at(address_of(task), workspace);
}

/* The paths that the kernel gives its tracepoints, which hold a lock around these programs. */
#define TRACED_PATH_WORDS 128
static uint64_t removed_path[TRACED_PATH_WORDS], created_path[TRACED_PATH_WORDS];

ALWAYS_INLINE void copy_traced_path(uint64_t *words, const char *path)
{
    /* A read that fails clears its buffer. */
    bpf_probe_read_kernel(words, 8 * TRACED_PATH_WORDS, NULL);
    bpf_probe_read_kernel_str(words, 8 * TRACED_PATH_WORDS, path);
}

ALWAYS_INLINE void cgroup_removed(struct cgroup *cgroup, const char *path)
{
    if (cgroup->root->hierarchy_id == 0 && cgroup->kn->id == shared.cgroup_id)
        copy_traced_path(removed_path, path);
}

/* A service that restarts gets a new cgroup at the same path, which becomes the target. */
ALWAYS_INLINE void cgroup_created(struct cgroup *cgroup, const char *path)
{
    if (cgroup->root->hierarchy_id != 0 || !removed_path[0])
        return;
    copy_traced_path(created_path, path);
    uint64_t difference = 0;
    for (int i = 0; i < TRACED_PATH_WORDS; i++)
        difference |= removed_path[i] ^ created_path[i];
    if (!difference)
        shared.cgroup_id = cgroup->kn->id;
}
