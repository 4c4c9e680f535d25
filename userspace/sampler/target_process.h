/*
 * One of the target's processes: which files it is to be probed in, or why it cannot be.
 *
 * In a heap profile, those are the files with an allocator that it maps.
 */
#pragma once

#include "sampler/attachments.h"
#include "sampler/probe_cost.h"
#include "sampler/probe_failures.h"

/* What the processes have in common. */
struct probing {
    GPtrArray *files;
    bool seeks_allocators; /* or else each gets those of @files that are not probed file-wide */
    bool is_narrowed;      /* it gets those too */
    bool has_started;
    struct attacher attacher;
    struct probe_failures failures;
    uint64_t late_processes, late_cpu_ns;
    uint64_t extra_threads; /* the sum of the processes' */
};

struct target_process {
    struct probing *probing;
    pid_t pid;
    struct attachments *attachments;
    GHashTable *seen; /* struct probed_file, by the identities that it has been seen to map */
    bool is_refused;
    bool is_late;           /* it is running without some of its probes */
    uint64_t extra_threads; /* beyond its first, at the last look */
    uint64_t first_cpu_ns, late_from_cpu_ns;
    /* When it began to run its present program, or 0 if that was long ago. */
    int64_t began_us;
    uint64_t began_kernel_ns;
    uint64_t apart_ns; /* it could trade events with a child from before then (named_uprobes.h) */
    int64_t due_us;    /* for its next look */
};

struct target_process *target_process_new(struct probing *probing, pid_t pid);
void target_process_free(struct target_process *process);
uint64_t target_process_cpu_ns(const struct target_process *process);

/* It is about to exec the first of @paths, which will load the rest. */
void target_process_expect(struct target_process *process, char **paths);
/* @parent is NULL if it is not in the target. */
void target_process_forked(struct target_process *child, const struct target_process *parent,
                           uint64_t kernel_ns);
void target_process_execed(struct target_process *process, bool keeps_probes, uint64_t kernel_ns);

/* True if it lacks the probes of a file that --probe names. */
bool target_process_want_named(struct target_process *process);
void target_process_attach(struct target_process *process);
/* Finds the allocators that it has mapped since the last look, if those are sought, and attaches.
 */
void target_process_look(struct target_process *process);
/* Says why, and takes all its probes out: some without the rest would give a wrong profile. */
void target_process_refuse(struct target_process *process, const char *name, const char *reason);

/* What it runs from now until it is attached, or until it ends with @cpu_ns, is reported. */
void target_process_begin_lateness(struct target_process *process);
void target_process_end_lateness(struct target_process *process, uint64_t cpu_ns);
