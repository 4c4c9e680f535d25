/*
 * The BPF object: sized for one recording, loaded, and checked against this kernel.
 *
 * Nothing is pinned, so everything in the kernel goes when our descriptors close.
 */
#pragma once

#include "bpf/records.h"
#include "sampler/limits.h"

#include <bpf/libbpf.h>

/* Which program takes the samples, if any but the scheduler's. */
enum trigger {
    TRIGGER_NONE,
    TRIGGER_PERIOD,
    TRIGGER_EACH_EVENT,
    TRIGGER_TRACEPOINT,
    TRIGGER_PROBE,
    TRIGGER_ALLOCATOR,
};

struct program {
    struct limits limits;
    struct sampler_bpf *skeleton;
    struct shared_state *shared;
    struct bpf_program *trigger; /* or NULL */
    int samples_fd, misses_fd, percpu_rings_fd, doorbells_fd, files_fd, runtimes_fd, arenas_fd;
    int context_places_fd; /* -1 unless samples have their context */
    uint32_t percpu_ring_count, percpu_ring_bytes;
    GMutex inspecting;
    /* Held while a pass runs. It may sleep in an arena, and no RCU grace period waits for that. */
    GMutex passing;
};

struct program *program_load(const struct sampler_options *options, const struct limits *limits,
                             enum trigger trigger, bool leaves_cpus_out, GError **error);
void program_close(struct program *program);
AUTOPTR_DEFINE(program, program_close)

/* Unless it is attached, or was not loaded. The skeleton keeps the link, and destroys it. */
bool program_attach(struct bpf_program *program, struct bpf_link **link, GError **error);
#define ATTACH(bpf, name, error) program_attach((bpf)->progs.name, &(bpf)->links.name, error)

/* Attaches the programs that follow processes. */
bool program_follow_scope(struct program *program, GError **error);
/* Attaches the programs that watch timers and time waits. */
bool program_follow_scheduler(struct program *program, GError **error);

/* Attaches the programs that see the target come to a CPU that is left out, and finds its CPUs. */
bool program_follow_cpus(struct program *program, GError **error);

enum task_pass {
    PASS_SCAN_PROCESSES,
    PASS_SWEEP_WAITS,
    PASS_FIND_CPUS,
};
/* Runs a program over every task. After each few records that it sends, calls @pace. */
bool program_pass(struct program *program, enum task_pass pass, void (*pace)(void *), void *context,
                  GError **error);

/* The part of a sweep for the threads that a pass cannot see from our PID namespace. */
void program_sweep_hidden(struct program *program);

/* The key that a sample would report for the open file. Thread-safe. */
bool program_file_key(struct program *program, int fd, struct file_key *key);

/* Makes the kernel side send all language code again. */
void program_forget_code(struct program *program);

/* Forgets every cached rule, before a binary ID is used again. */
void program_clear_quick_cache(struct program *program);

/* Does the recording start with PASS_SCAN_PROCESSES? */
static inline bool scans_processes(const struct program *program, enum sampler_scope scope)
{
    return scope == SCOPE_PROCESSES || (scope != SCOPE_COMMAND && program->limits.preloads);
}
