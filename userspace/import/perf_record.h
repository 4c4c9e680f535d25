/*
 * The kernel's records, decoded. perf_event_open(2) gives their layouts.
 */
#pragma once

#include "import/perf_meta.h"

/* From Linux 6.19. The context's one word is the cookie of the record that has the user's chain. */
#define RECORD_CALLCHAIN_DEFERRED 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

struct perf_sample {
    struct perf_event *event;
    uint64_t runtime_pc;
    uint64_t period;
    uint64_t cgroup_id;
    uint64_t regs_abi; /* PERF_SAMPLE_REGS_ABI_* */
    bool stack_cut;    /* the copy filled all the room that it had */
};

/* What tells one file from another at the same path. A record has the inode or the build ID. */
struct perf_file_id {
    uint64_t device;
    uint64_t inode_number;
    uint64_t generation;
    uint8_t build_id_size;
    uint8_t build_id[23];
};

struct perf_mapping {
    uint64_t runtime_start;
    uint64_t size;
    uint64_t file_offset;
    struct perf_file_id file;
};

enum perf_part {
    PART_CALL_CHAIN,
    PART_REGS,
    PART_STACK,
    PART_TEXT, /* a path or a name, ended by a NUL */
    PERF_PART_COUNT,
};

struct perf_record {
    uint32_t type; /* PERF_RECORD_* */
    uint16_t misc;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns; /* 0 if it has none */
    union {
        struct perf_sample sample;
        struct perf_mapping mapping; /* PERF_RECORD_MMAP2 is given as PERF_RECORD_MMAP */
        struct {
            uint32_t parent_pid;
            uint32_t parent_tid;
        };
        uint64_t lost;
        uint64_t cookie; /* of a deferred call chain */
        uint64_t cgroup_id;
    };
    struct span parts[PERF_PART_COUNT]; /* inside the raw record */
};

/* False if @raw is malformed. A record that is of no use to a profile gets the type 0. */
bool perf_record_decode(const struct perf_meta *meta, struct span raw, struct perf_record *record);
/* With its parts, as one block of @bytes for g_rc_box_release(). */
struct perf_record *perf_record_copy(const struct perf_record *record, size_t *bytes);
/* The words of a sample's call chain that belong to @context, a PERF_CONTEXT_*. */
struct span perf_record_chain(const struct perf_record *record, uint64_t context);
