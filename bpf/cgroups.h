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

/* The ID of the task's cgroup, which is reported if it is new. */
ALWAYS_INLINE uint64_t identify_cgroup(struct task_struct *task, uint32_t workspace)
{
    bool v1 = only_cgroup_v1 && bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id);
    struct cgroup *unified = task->cgroups->dfl_cgrp;
    uint64_t legacy = v1 ? pids_cgroup(address_of(task)) : 0;
    uint64_t id = v1 ? KERNEL_READ(cgroup, legacy, kn, id) : unified->kn->id;

    /* IDs rise in even strides, so they are mixed first. */
    uint64_t *pair = reported_cgroups[id * 0x9e3779b97f4a7c15 >> (64 - REPORTED_CGROUP_BITS)];
    if (pair[0] != id && pair[1] != id &&
        report_cgroup(v1 ? legacy : address_of(unified), workspace)) {
        pair[1] = pair[0];
        pair[0] = id;
    }
    return id;
}
