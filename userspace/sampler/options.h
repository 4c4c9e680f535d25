/* What to sample, and how. */
#pragma once

#include "sampler/modes.h"

#include <sys/types.h>

enum sampler_scope {
    SCOPE_MACHINE,
    SCOPE_CGROUP,    /* cgroup_path, and the cgroups below it */
    SCOPE_PROCESSES, /* pids, and their descendants, present and future */
    SCOPE_COMMAND,   /* pids[0], a child that is waiting to exec: from its exec on */
};

struct sampler_options {
    enum sampler_mode mode;
    unsigned frequency_hz;
    const char *event;            /* SAMPLE_EVENT */
    char **probes;                /* SAMPLE_PROBES: FILE:FUNCTION */
    uint64_t heap_interval_bytes; /* SAMPLE_HEAP: between samples, on average */

    enum sampler_scope scope;
    const char *cgroup_path; /* a folder in the cgroup2 file system, or a path below its root */
    const pid_t *pids;
    size_t pid_count;
    char **command_files; /* SCOPE_COMMAND: the program, then the libraries that it will load */

    const char *container_logs, *node_name; /* NULL for the defaults: see stacks/pod_labels.h */
    const char *cache_dir;
    uint64_t memory_bytes, table_memory_bytes; /* 0 for the default */
    bool continuous;        /* it runs for months, so it should cost little: see limits.c */
    bool samples_nohz_full; /* if continuous: those CPUs too */
    bool timeline;
    bool titles;
    bool context;
    bool wakers; /* only in a mode that times waits */
};
