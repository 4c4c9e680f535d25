/*
 * A pool of threads for jobs that start workers and open files, and so can meet a shortage.
 *
 * Threads exist only while there are jobs. After a shortage the pool goes on with one thread, which
 * repeats the job; with none to be had, pool_push() does the job itself. GThreadPool can do
 * neither, and aborts if it cannot start its own helper thread.
 */
#pragma once

#include "base/shortage.h"

struct pool_work {
    attempt_function attempt;
    /* Once for each job that was attempted, on the same thread. @shortage is usually NULL. */
    void (*finish)(void *job, const GError *shortage, void *context);
    void *context;
};

struct pool;

struct pool *pool_new(const char *name, unsigned most_threads, struct pool_work work);
/* Waits for the jobs under way. The others go to @discard, unless that is NULL. */
void pool_free(struct pool *pool, GDestroyNotify discard);

/* New threads take the caller's signal mask. */
void pool_push(struct pool *pool, void *job);
