/* Telling the user of the processes that cannot be probed: once for each name and reason. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct probe_failures {
    const char *subject; /* what is probed, as a prefix to the process's name */
    bool are_printed;    /* at once. Otherwise the first is kept as an error */
    GError *first;
    GHashTable *told;
};

/* @name is NULL for the one that the process has now. */
void probe_failures_add(struct probe_failures *failures, pid_t pid, const char *name,
                        const char *reason);
void probe_failures_clear(struct probe_failures *failures);
