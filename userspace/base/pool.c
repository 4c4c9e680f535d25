#include "base/pool.h"

#include "base/scope.h"

/* How long the pool keeps to one thread after a shortage. */
#define CROWDED_US (10 * G_TIME_SPAN_SECOND)

struct pool {
    const char *name;
    unsigned most_threads;
    struct pool_work work;

    GMutex lock; /* for the rest */
    GCond thread_ended;
    GQueue jobs;
    unsigned threads;
    int64_t crowded_until_us;
    bool closing;
};

struct pool *pool_new(const char *name, unsigned most_threads, struct pool_work work)
{
    struct pool *pool = g_atomic_rc_box_new(struct pool);
    *pool = (struct pool){.name = name, .most_threads = most_threads, .work = work};
    return pool;
}

void pool_free(struct pool *pool, GDestroyNotify discard)
{
    g_mutex_lock(&pool->lock);
    pool->closing = true;
    while (pool->threads)
        g_cond_wait(&pool->thread_ended, &pool->lock);
    g_mutex_unlock(&pool->lock);
    g_queue_clear_full(&pool->jobs, discard);
    g_atomic_rc_box_release(pool);
}

static unsigned allowed_threads(const struct pool *pool)
{
    return g_get_monotonic_time() < pool->crowded_until_us ? 1 : pool->most_threads;
}

/* NULL if this thread must end. @again is a job to put back, or NULL. */
static void *next_job(struct pool *pool, void *again, bool *is_last_thread)
{
    LOCK_SCOPE(&pool->lock);
    if (again) {
        pool->crowded_until_us = g_get_monotonic_time() + CROWDED_US;
        g_queue_push_head(&pool->jobs, again);
    }
    unsigned allowed = allowed_threads(pool);
    *is_last_thread = allowed == 1;
    if (pool->jobs.length && !pool->closing && pool->threads <= allowed)
        return g_queue_pop_head(&pool->jobs);
    pool->threads--;
    g_cond_signal(&pool->thread_ended);
    return NULL;
}

/* Takes a reference to the pool, whose lock it still touches after pool_free() has been woken. */
static void *serve(void *data)
{
    struct pool *pool = data;
    const struct pool_work *work = &pool->work;
    bool is_last_thread;
    for (void *job = NULL; (job = next_job(pool, job, &is_last_thread));) {
        g_autoptr(GError) shortage = NULL;
        if (is_last_thread)
            shortage_outlast(work->attempt, job, work->context, &shortage);
        else if (shortage_attempt(work->attempt, job, work->context))
            continue;
        work->finish(g_steal_pointer(&job), shortage, work->context);
    }
    g_atomic_rc_box_release(pool);
    return NULL;
}

/* False if no thread will see to the job. The caller then counts as one. */
static bool hand_over(struct pool *pool, void *job)
{
    LOCK_SCOPE(&pool->lock);
    g_queue_push_tail(&pool->jobs, job);
    if (pool->threads >= allowed_threads(pool))
        return true;
    g_autoptr(GThread) thread = g_thread_try_new(pool->name, serve, pool, NULL);
    if (!thread && pool->threads)
        return true;
    pool = g_atomic_rc_box_acquire(pool);
    pool->threads++;
    return thread;
}

void pool_push(struct pool *pool, void *job)
{
    if (!hand_over(pool, job))
        serve(pool);
}
