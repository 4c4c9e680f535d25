/*
 * What the kernel side and userspace share: the settings, the maps' values and the rings' records.
 */
#pragma once

#include "bpf/file_report.h"
#include "bpf/probe_records.h"
#include "bpf/sample_record.h"
#include "tables/code_range.h"
#include "tables/format.h"
#include "tables/frame.h"
#include "tables/regs.h"
#include "tables/runtimes/descriptor.h"

/* Settings */

enum scope_kind {
    IN_MACHINE,
    IN_CGROUP,
    IN_PROCESSES,
};

/* Their rates add up to the sampling rate, and no program can keep in step with both. */
#define CLOCKS_PER_CPU 2
#define MAX_TARGETS 1024
#define MAX_PIDS (4 << 20) /* PID_MAX_LIMIT */

struct settings {
    uint64_t address_mask;
    uint64_t samples_wake_bytes; /* wake userspace once the samples ring holds this much */
    uint64_t misses_full_bytes;  /* above this, the misses ring takes no more stacks */
    uint32_t percpu_ring_bytes;  /* a power of two */
    uint32_t scope;              /* enum scope_kind */
    uint32_t page_shift;
    uint32_t workspace_count;
    uint32_t walks_per_second;  /* for each CPU: more frequent events are subsampled */
    uint32_t kernel_check_mask; /* one in this many plus 1 of our kernel stacks is checked */
    bool by_cpu_clock;
    bool sweeps;
    bool wakers;
    bool continuous; /* the agent's: fewer waits are walked, and none of kernel threads */
    bool real_time;  /* the kernel has PREEMPT_RT: no BPF timers, and doorbells come too late */
    bool times;
    bool titles;
    bool context;
    bool initial_pid_namespace;
    bool leaves_cpus_out;
};

#define MOST_CPUS 8192

/* One CPU, where settings.leaves_cpus_out. */
struct cpu_watch {
    uint64_t since_ns;     /* the target has run there since; else 0. Whoever swaps it, counts it */
    uint64_t unsampled_ns; /* and for this long before */
    uint32_t is_left_out;  /* it has no clock; userspace sets and clears this */
    uint32_t is_wanted;    /* the target may run there */
};

/* Files and tables */

/* The value for a file_key. */
struct file_entry {
    uint32_t binary_id;
    uint16_t state;      /* enum code_state */
    uint16_t is_runtime; /* its descriptor is in the `runtimes` map */
    /* The first executable segment. */
    uint32_t text_file_offset;
    uint32_t text_size;
    /* CODE_FILE_GONE: the process that could not lead us to it. Another may. */
    uint32_t tried_pid;
};
#define EVERY_PID 0xffffffffU /* as tried_pid: enough have been tried */

enum mapping_kind {
    MAPPING_FILE,
    MAPPING_MOVED_TEXT, /* the main program's code, copied to anonymous memory */
    MAPPING_VDSO,       /* we have no table or names for a 32-bit process's */
    MAPPING_ANONYMOUS,
};

/* An executable mapping, as the kernel has it. */
struct mapping {
    uint64_t runtime_start;
    uint64_t runtime_end;
    /* Where the file's first byte would be; for moved text, where its first segment starts. */
    uint64_t runtime_base;
    uint64_t kind;       /* enum mapping_kind */
    struct file_key key; /* all zero for the vDSO */
};

ALWAYS_INLINE void mapping_to_range(const struct mapping *mapping, const struct file_entry *file,
                                    struct code_range *range)
{
    range->runtime_start = mapping->runtime_start;
    range->size = mapping->runtime_end - mapping->runtime_start;
    range->runtime_base = mapping->runtime_base;
    range->binary_id = file->binary_id;
    range->state = file->state;
    range->is_runtime = file->is_runtime;
    if (mapping->kind == MAPPING_MOVED_TEXT && file->state == CODE_HAS_TABLE) {
        range->runtime_start = mapping->runtime_base;
        range->size = file->text_size;
        range->runtime_base -= file->text_file_offset;
    }
}

#define MAX_RUNTIME_BINARIES 1024
#define MAX_CONTEXT_BINARIES 4096
#define CONTEXT_SETS 1024
#define MAX_ARENAS 64
/* A binary's slot is its ID modulo this. No two live binaries share one. */
#define TABLE_SLOTS 16384

/* Where a binary's table is. One word, so that it changes at once; 0 while it is not loaded. */
ALWAYS_INLINE uint64_t table_place(uint32_t binary_id, uint32_t arena, uint32_t first_line)
{
    return (uint64_t)binary_id << 40 | (uint64_t)arena << 32 | first_line;
}

struct table_slot {
    uint64_t place;
    uint64_t used_at; /* shared_state.clock when a walk last searched the table */
};

/* Both sides read and write this, through a mapping and with no system call. */
struct shared_state {
    uint64_t clock;          /* in tenths of a second; userspace advances it */
    uint64_t files_epoch;    /* rises when a file entry is withdrawn */
    uint64_t cgroup_id;      /* IN_CGROUP: the one that is at the target's path now */
    uint64_t runtimes_added; /* to their map, ever */
    uint64_t contexts_added; /* files that have struct context_places, ever */
    uint64_t key_secret;     /* random; the keys of language code start from it */
    uint64_t period_ns;      /* between a CPU's samples, on average */
    uint64_t start_ns;       /* CLOCK_MONOTONIC; 0 before sampling */
    uint64_t stop_ns;        /* 0 while sampling */
    uint32_t pid_level;      /* the profiler's PID namespace */
    uint32_t target_count;
    uint64_t pid_namespace;
    uint32_t awaited_pid; /* joins the scope when it calls exec */
    uint32_t last_pass;   /* of a sweep: it leaves no thread for later */
    uint64_t sweep_until_ns;
    uint64_t lost __attribute__((aligned(64)));
    uint64_t throttled;     /* times that the kernel paused an event that was sampling the target */
    uint64_t sweep_skipped; /* threads that this pass has left for the next */
    uint64_t sweep_progress; /* the frames that it found for them */
    uint64_t unread_spent;   /* see may_await_rules() */
    uint64_t kernel_stacks_agreed, kernel_stacks_differed;
    uint32_t targets[MAX_TARGETS];
    struct table_slot slots[TABLE_SLOTS];
};

/* The context of the `inspect` program, which describes one of the caller's own mappings. */
struct inspection {
    uint64_t address;
    uint64_t runtime_start;
    uint64_t runtime_end;
    uint64_t file_offset;
    struct file_key key;
};

/*
 * One CPU's ring of sample_records, of settings.percpu_ring_bytes. A record that starts near the
 * ring's end goes on past it, in place of the bytes at the start.
 */
struct percpu_ring {
    uint64_t written; /* bytes, ever */
    uint64_t read;
    uint8_t bytes[] __attribute__((aligned(64)));
};

ALWAYS_INLINE uint64_t percpu_ring_size(uint64_t ring_bytes)
{
    return (sizeof(struct percpu_ring) + ring_bytes + MAX_NATIVE_SAMPLE_BYTES + 63) & ~63ULL;
}

#define STACK_CHUNK_BYTES 4096
#define MAX_STACK_CHUNKS 80
/* Of a stack that has more, this many are from its outer end. */
#define OUTER_STACK_CHUNKS 16
#define MAX_DEFERRED_MAPPINGS 256

/* The first of a deferred sample's mappings. */
enum {
    LISTED_NEEDED,
    LISTED_PROGRAM,
};

/*
 * A sample that userspace must finish. After this come the stack's chunks, the mappings, and the
 * sample_record so far.
 */
struct deferred_record {
    uint8_t kind;
    bool leaf_only;
    bool stack_cut;    /* the chunks are not all of the stack */
    bool mappings_cut; /* the process has more than are listed */
    uint16_t chunk_count;
    uint16_t own_chunk_count; /* the first chunks, which follow each other up the stack */
    uint16_t mapping_count;
    uint8_t diverted_count;
    uint64_t chunk_starts[MAX_STACK_CHUNKS];
    uint8_t unreadable_chunks[MAX_STACK_CHUNKS];
    uint64_t entry_sp;
    uint64_t trampoline_pc;
    struct diverted_return diverted_returns[MAX_DIVERTED_RETURNS];
    struct frame_regs regs;
    struct walk_runtime runtime;
};

ALWAYS_INLINE uint64_t deferred_chunk_offset(uint64_t chunk)
{
    return sizeof(struct deferred_record) + chunk * STACK_CHUNK_BYTES;
}

ALWAYS_INLINE uint64_t deferred_mappings_offset(const struct deferred_record *deferred)
{
    return deferred_chunk_offset(deferred->chunk_count);
}

ALWAYS_INLINE uint64_t deferred_sample_offset(const struct deferred_record *deferred)
{
    return deferred_mappings_offset(deferred) + deferred->mapping_count * sizeof(struct mapping);
}

/* Asks for a file that has been reported to be read now. */
struct need_record {
    uint8_t kind;
    struct file_key key;
};

/* Its paths are sent leaf first, each name ended by '/'. */
struct file_record {
    uint8_t kind;
    struct file_report report;
};
