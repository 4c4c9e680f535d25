/*
 * From a mapping to what userspace knows of its file, and reports of the files that it does not.
 */
#pragma once

#include "bpf/mappings.h"
#include "bpf/tasks.h"

#define MAX_PATH_STEPS 256
#define MAX_NAME_BYTES 256

/* What only a miss needs, apart from the walk's own workspace and with the same index. */
struct miss_space {
    struct deferred_record deferred;
    struct mapping mappings[MAX_DEFERRED_MAPPINGS];
    struct vma_search search;
    uint64_t listed_from;
    uint64_t budget_spent_bytes; /* see within_budget() */
    /* A path that is being read. Without a mount, it ends at the root of its file system. */
    uint64_t dentry, mount, path_length;
    struct file_record file;
};

PER_CPU_ARRAY(miss_spaces, struct miss_space);

/* Appends one name, or crosses one mount point. Returns false at the root, or when out of room. */
ALWAYS_INLINE bool path_step(struct miss_space *space)
{
    uint64_t dentry = space->dentry, mount = space->mount;
    if (mount && dentry == (uint64_t)KERNEL_READ(mount, mount, mnt.mnt_root)) {
        space->dentry = (uint64_t)KERNEL_READ(mount, mount, mnt_mountpoint);
        space->mount = (uint64_t)KERNEL_READ(mount, mount, mnt_parent);
        return space->mount != mount;
    }

    space->dentry = (uint64_t)KERNEL_READ(dentry, dentry, d_parent);
    /* Pseudo files, such as a memfd, have a name and no parent. */
    if (space->dentry == dentry && (space->path_length || !mount))
        return false;
    uint64_t length = space->path_length;
    if (length > REPORT_PATH_BYTES - MAX_NAME_BYTES - 2) {
        space->path_length = 0;
        return false;
    }
    char *end = (mount ? space->file.report.path : space->file.report.device_path) + length;
    long size =
        bpf_probe_read_kernel_str(end, MAX_NAME_BYTES, KERNEL_READ(dentry, dentry, d_name.name));
    if (size <= 0 || size > MAX_NAME_BYTES)
        return false;
    end[size - 1] = '/';
    space->path_length = length + (uint64_t)size;
    return true;
}

static long path_loop(uint32_t index __attribute__((unused)), struct miss_space **space)
{
    return !path_step(*space);
}

/* bpf_d_path() is not allowed in perf_event programs. */
ALWAYS_INLINE void read_path(struct miss_space *space, char *path, uint64_t dentry, uint64_t mount)
{
    space->dentry = dentry;
    space->mount = mount;
    space->path_length = 0;
    bpf_loop(MAX_PATH_STEPS, path_loop, &space, 0);
    path[space->path_length % REPORT_PATH_BYTES] = '\0';
}

ALWAYS_INLINE uint64_t path_mount(const struct path *path)
{
    return (uint64_t)KERNEL_READ(path, path, mnt) - bpf_core_field_offset(struct mount, mnt);
}

/*
 * On overlayfs a mapping holds the layer's file. Its f_path is the overlay's in 6.1. From 6.7 it is
 * the layer's, under a private mount, and the overlay's is beside the file.
 */
ALWAYS_INLINE const struct path *user_path(uint64_t file)
{
    const struct path *path = &((const struct file *)file)->f_path;
    const uint64_t internal_namespace = (uint64_t)-22; /* MNT_NS_INTERNAL */
    if (!bpf_core_field_exists(struct backing_file, user_path) ||
        (uint64_t)KERNEL_READ(mount, path_mount(path), mnt_ns) != internal_namespace)
        return path;
    /* Kernel-internal mounts also hold pseudo files, which have no parent. */
    const struct dentry *dentry = KERNEL_READ(path, path, dentry);
    if (KERNEL_READ(dentry, dentry, d_parent) == dentry)
        return path;
    return &((const struct backing_file *)file)->user_path;
}

/* A name of the inode in its own file system. */
ALWAYS_INLINE uint64_t own_dentry(uint64_t file, uint64_t inode)
{
    uint64_t dentry = (uint64_t)KERNEL_READ(file, file, f_path.dentry);
    if ((uint64_t)KERNEL_READ(dentry, dentry, d_inode) == inode)
        return dentry;
    uint64_t alias = (uint64_t)KERNEL_READ(inode, inode, i_dentry.first);
    if (bpf_core_field_exists(struct dentry___7_1, d_alias))
        return alias - bpf_core_field_offset(struct dentry___7_1, d_alias);
    return alias - bpf_core_field_offset(struct dentry, d_u);
}

/* Who can lead userspace to the task's files. /proc shows none for a leader that has exited. */
ALWAYS_INLINE uint32_t guiding_pid(uint64_t task)
{
    uint64_t leader = (uint64_t)KERNEL_READ(task_struct, task, group_leader);
    return visible_tid(KERNEL_READ(task_struct, leader, mm) ? leader : task);
}

/* Wakes userspace at once: the process may be about to exit. */
OUTLINED bool report_file(struct vma_search *search, uint64_t task, uint32_t workspace)
{
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (!search || !space)
        return false;
    struct file_report *report = &space->file.report;
    uint64_t inode = search->mapping.key.inode_address;
    space->file.kind = RECORD_FILE;
    report->key = search->mapping.key;
    report->runtime_start = search->mapping.runtime_start;
    report->runtime_end = search->mapping.runtime_end;
    report->pid = guiding_pid(task);
    report->parent_pid = visible_pid((uint64_t)KERNEL_READ(task_struct, task, real_parent));
    report->mount_namespace = KERNEL_READ(task_struct, task, nsproxy, mnt_ns, ns.inum);
    report->unlinked = KERNEL_READ(inode, inode, i_nlink) == 0;

    const struct path *path = user_path(search->file);
    read_path(space, report->path, (uint64_t)KERNEL_READ(path, path, dentry), path_mount(path));
    read_path(space, report->device_path, own_dentry(search->file, inode), 0);
    return bpf_ringbuf_output(&misses, &space->file, sizeof(space->file), BPF_RB_FORCE_WAKEUP) == 0;
}

/*
 * These are functions of their own to keep the key off their caller's stack. 6.1 does not take
 * a global function's argument as a map key.
 */
OUTLINED bool read_file_entry(struct vma_search *search)
{
    if (!search)
        return false;
    struct file_key key = search->mapping.key;
    const struct file_entry *known = bpf_map_lookup_elem(&files, &key);
    if (known)
        search->file_entry = *known;
    return known;
}

OUTLINED int mark_file_pending(struct vma_search *search, uint64_t update_flags)
{
    if (!search)
        return 0;
    struct file_key key = search->mapping.key;
    return (int)bpf_map_update_elem(&files, &key, &(struct file_entry){.state = CODE_PENDING},
                                    update_flags);
}

OUTLINED int forget_file(struct vma_search *search)
{
    if (!search)
        return 0;
    struct file_key key = search->mapping.key;
    return (int)bpf_map_delete_elem(&files, &key);
}

/* Sets search->file_entry for search->mapping, and reports its file if that is new. */
OUTLINED int resolve_mapping(struct vma_search *search, uint64_t task, uint32_t workspace)
{
    if (!search)
        return 0;
    struct file_entry *entry = &search->file_entry;
    *entry = (struct file_entry){.state = CODE_GENERATED};
    if (search->mapping.kind == MAPPING_ANONYMOUS)
        return 0;
    bool known = read_file_entry(search);
    if (known && (entry->state != CODE_FILE_GONE || entry->tried_pid == EVERY_PID ||
                  entry->tried_pid == guiding_pid(task)))
        return 0;

    *entry = (struct file_entry){.state = CODE_PENDING};
    if (!search->file)
        return 0;
    /* Userspace can answer as soon as the report is submitted, and no mark may overwrite that. */
    if (known)
        mark_file_pending(search, BPF_EXIST);
    if (!report_file(search, task, workspace))
        forget_file(search);
    else if (!known)
        mark_file_pending(search, BPF_NOEXIST);
    return 0;
}
