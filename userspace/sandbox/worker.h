/*
 * Workers: processes in which untrusted bytes are parsed.
 *
 * A worker has no privileges, cannot open files or sockets, and has limits on memory and time. It
 * knows only the messages and descriptors that it is sent. Each is forked fresh from a template
 * process, so one file's parser cannot affect another's. What a worker sends is untrusted.
 */
#pragma once

#include "sandbox/worker_job.h"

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

/* Thread-safe. Closing the channel ends the worker. Shortages are noted: see base/shortage.h. */
struct channel *worker_start(worker_main run, const struct worker_limits *limits, GError **error);
