/* What a worker is started with: the function to run, and what it may use. */
#pragma once

#include "sandbox/channel.h"

/* Runs in the worker. When it fails, the parent's channel_receive() fails with the same error. */
typedef bool (*worker_main)(struct channel *parent, GError **error);

struct worker_limits {
    uint64_t memory_bytes;  /* heap and other private memory; mapped files do not count */
    unsigned reply_seconds; /* how long the parent waits for any one message; 0: no limit */
    /* It waits longer for a worker that is kept from a CPU, until that has had so much CPU time. */
    bool allows_for_load;
    /* For upload, metrics and debuginfod: still no privileges, but sockets, threads, proxy
     * variables and reading public files. */
    bool network;
    /* With network, for libdebuginfod's cache: writing wherever worker_user() may. */
    bool writes_files;
};

/* Root's workers run as nobody. */
#define WORKER_NOBODY 65534
static inline uid_t worker_user(void)
{
    return geteuid() ?: WORKER_NOBODY;
}
