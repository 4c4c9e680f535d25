/* How the kernel side tells userspace the path of a cgroup that it has not sampled before. */
#pragma once

#include "tables/types.h"

#define CGROUP_PATH_BYTES 4096
/* Some 1,000 of Kubernetes's long paths, between two drains. */
#define CGROUP_RING_BYTES (256 << 10)

/* Sent only as far as it is used. */
struct cgroup_report {
    uint64_t id;
    uint64_t whole;                /* 0 if the path is too long to send */
    char names[CGROUP_PATH_BYTES]; /* leaf first, each ended by a zero byte */
};
_Static_assert(sizeof(struct cgroup_report) == 16 + CGROUP_PATH_BYTES, "shared with BPF");
