/*
 * Workers: processes in which untrusted bytes are parsed.
 *
 * A worker has no privileges, cannot open files or sockets, and has limits on memory and time. It
 * knows only the messages and descriptors that it is sent. Each is forked fresh from a template
 * process, so one file's parser cannot affect another's. What a worker sends is untrusted.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <stdint.h>

/*
 * Forks the template. Call it before any thread starts and before any secret is read. Workers and
 * the template die with the process that called this. Later calls do nothing.
 */
bool workers_init(GError **error);

/* Proves that there are the tasks and descriptors to read one file. Call it once all else runs. */
bool workers_check_room(GError **error);
/* The same for descriptors alone. */
bool workers_check_descriptors(GError **error);

/*
 * Cuts down the memory of each later worker, unless it is for the network: to @each_bytes in a
 * first attempt, and otherwise to what is free, up to @lone_bytes. One that runs out notes a
 * shortage. Until this is called, @each_bytes is an eighth of the free memory.
 */
void workers_ration_memory(uint64_t each_bytes, uint64_t lone_bytes);
/* The most that a worker would get if this thread started one now. */
uint64_t worker_memory_ration(void);

/* For poll(): readable once the template has been killed, after which no worker can start. */
int workers_poll_fd(void);

/* One end of a conversation. One thread uses it at a time. */
struct channel;

/* Runs in the worker. When it fails, the parent's channel_receive() fails with the same error. */
typedef bool (*worker_main)(struct channel *parent, GError **error);

struct worker_limits {
    uint64_t memory_bytes;  /* heap and other private memory; mapped files do not count */
    unsigned reply_seconds; /* how long the parent waits for any one message; 0: no limit */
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

/* Thread-safe. Closing the channel ends the worker. Shortages are noted: see base/shortage.h. */
struct channel *worker_start(worker_main run, const struct worker_limits *limits, GError **error);
void channel_close(struct channel *channel);
AUTOPTR_DEFINE(channel, channel_close)

/* Sends @size bytes, and a copy of @fd unless it is -1. */
bool channel_send(struct channel *channel, const void *data, size_t size, int fd, GError **error);

/*
 * The next message, aligned as by malloc, and its descriptor or -1 in @fd (which may be NULL). A
 * crash, a time-out and a message over @max_size are errors that say so.
 */
GBytes *channel_receive(struct channel *channel, size_t max_size, int *fd, GError **error);

/* For poll(): readable when channel_receive() has a message, or the other end has gone. */
int channel_poll_fd(const struct channel *channel);
