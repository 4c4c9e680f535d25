/*
 * How the kernel side identifies a mapped file, and tells userspace of one that it has not met.
 */
#pragma once

#include "tables/types.h"

/*
 * What the kernel sees of an inode. It changes when the file is replaced or rewritten. Userspace
 * never derives one from stat(): it compares and echoes the keys that BPF reports.
 */
struct file_key {
    uint64_t inode_address; /* a kernel address: never stored or printed */
    uint64_t inode_number;
    uint64_t size;
    uint64_t mtime_ns;
    uint64_t ctime_ns;
    uint32_t device; /* the superblock's, in the kernel's form: major << 20 | minor */
    uint32_t generation;
};
_Static_assert(sizeof(struct file_key) == 48, "shared with BPF");

#define REPORT_PATH_BYTES 4096

struct file_report {
    struct file_key key;
    /* The mapping, as /proc/PID/map_files names it. */
    uint64_t runtime_start;
    uint64_t runtime_end;
    /* In the profiler's PID namespace; 0 if not visible there. */
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t mount_namespace; /* the inode number of /proc/PID/ns/mnt */
    uint32_t unlinked;
    /* From the root of the process's mount namespace. Empty if too long. */
    char path[REPORT_PATH_BYTES];
    /* From the root of the file system on key.device: for overlayfs, the layer's. Or empty. */
    char device_path[REPORT_PATH_BYTES];
};
_Static_assert(sizeof(struct file_report) == 80 + 2 * REPORT_PATH_BYTES, "shared with BPF");
