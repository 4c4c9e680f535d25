/* What the kernel side and userspace share about probes and heap profiles. */
#pragma once

#include "bpf/probe_roles.h"

enum target_event {
    TARGET_FOUND,  /* it is in the target, and may have been for long */
    TARGET_FORKED, /* it is about to run for the first time */
    TARGET_EXECED, /* it runs another program */
    /* The same, and it has lost its probes: it gained privileges, or a new first thread. */
    TARGET_RETAKEN,
    TARGET_EXITED,
    TARGET_LEFT,       /* it was moved to a cgroup outside the target */
    TARGET_FORKED_OUT, /* it has started a child in such a cgroup */
    TARGET_STRAYED,    /* a process outside the target has hit a file-wide probe */
};

/* The record of the `target_notices` ring. */
struct target_notice {
    uint32_t event;
    uint32_t pid, parent_pid; /* in the profiler's PID namespace */
    uint64_t time_ns;
    uint64_t cpu_ns; /* TARGET_EXITED: all that the process used */
};

/* One CPU's part of what the probes have cost. */
struct probe_tally {
    uint64_t hits[TRAP_KIND_COUNT];
    uint64_t walks_ns;
};

/* Userspace reads and writes this through a mapping. */
struct probe_state {
    uint64_t heap_interval_bytes; /* between samples, on average, while few blocks are live */
    uint64_t sought_inode;        /* the kernel's address of it, for find_outsiders */
    uint32_t has_outsiders;       /* a process outside the target has that file's code */
    uint32_t phase;               /* PHASE_FILE_WIDE, and later PHASE_NARROWED */
    uint32_t strayed;
    uint32_t notices_lost;
    uint64_t heap_serial __attribute__((aligned(64)));
    int64_t live_count; /* of `live_blocks` */
};

/*
 * Past the limit, each further step of live samples doubles the interval. A sample keeps the weight
 * of the interval that chose it, so none has to be dropped, and every estimate stays unbiased.
 */
#define HEAP_LIVE_LIMIT 65536
#define HEAP_LIVE_STEP 8192
#define HEAP_MAX_DOUBLINGS 20
#define HEAP_LIVE_CAPACITY (HEAP_LIVE_LIMIT + HEAP_MAX_DOUBLINGS * HEAP_LIVE_STEP)
#define HEAP_MAX_INTERVAL_BYTES (1 << 30)

/* A sampled allocation's ID: a serial number, above the doublings of its interval. */
#define HEAP_DOUBLINGS_BITS 5
/* In place of the doublings: every mapping is sampled. */
#define HEAP_IS_MAPPING 31

/* One program's run in one process. A PID alone is used again. */
struct heap_space {
    uint64_t birth;
    uint64_t pid;
};

/* A time in one process's life, by the kernel side's clock. */
struct heap_span {
    uint32_t pid;
    uint64_t from_ns, until_ns;
};

/* The key of `live_blocks`, whose value is an allocation's ID. */
struct heap_block {
    struct heap_space space;
    uint64_t address;
};

enum heap_outcome {
    HEAP_FAILED, /* the sampled call gave no memory */
    HEAP_FREED,
    HEAP_MAPPED,
    /* Of the mappings with a lower ID, whatever lies in the range. */
    HEAP_UNMAPPED,
    /* The same, by the mremap with this ID. It counts only if it moved a mapping that we know. */
    HEAP_MOVED_AWAY,
};

/* What became of an allocation. Its sample, if that was deferred, can arrive later. */
struct heap_record {
    uint8_t kind; /* RECORD_HEAP */
    uint8_t outcome;
    uint64_t id;
    struct heap_block start;
    uint64_t size;
};
