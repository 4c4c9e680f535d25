#include "sampler/sweeper.h"

#include <time.h>

#define LEAST_PAUSE_US 20000
#define MOST_PAUSE_US (2 * G_TIME_SPAN_SECOND)
#define MAX_PASSES 16

struct sweeper {
    struct program *program;
    void (*pace)(void *);
    void *context;
    GAsyncQueue *quit;
    GThread *thread;
};

static int64_t thread_cpu_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * G_TIME_SPAN_SECOND + time.tv_nsec / 1000;
}

/* A pass skips a thread when the ring is full. */
static void sweep(struct sweeper *sweeper)
{
    struct shared_state *shared = sweeper->program->shared;
    for (int pass = 0; pass == 0 || (shared->sweep_skipped && pass < MAX_PASSES); pass++) {
        shared->sweep_skipped = 0;
        program_pass(sweeper->program, PASS_SWEEP_WAITS, sweeper->pace, sweeper->context, NULL);
    }
}

static void *run(void *context)
{
    struct sweeper *sweeper = context;
    sweep(sweeper);
    int64_t pause_us = LEAST_PAUSE_US;
    while (!g_async_queue_timeout_pop(sweeper->quit, (guint64)pause_us)) {
        if (!__atomic_exchange_n(&sweeper->program->shared->unwalked_waits, 0, __ATOMIC_RELAXED))
            continue;
        int64_t before_us = thread_cpu_us();
        sweep(sweeper);
        pause_us = CLAMP(100 * (thread_cpu_us() - before_us), LEAST_PAUSE_US, MOST_PAUSE_US);
    }
    return NULL;
}

struct sweeper *sweeper_start(struct program *program, void (*pace)(void *), void *context)
{
    struct sweeper *sweeper = g_new(struct sweeper, 1);
    *sweeper = (struct sweeper){program, pace, context, g_async_queue_new(), NULL};
    sweeper->thread = g_thread_new("sweeper", run, sweeper);
    return sweeper;
}

void sweeper_finish(struct sweeper *sweeper)
{
    struct shared_state *shared = sweeper->program->shared;
    g_async_queue_push(sweeper->quit, sweeper);
    g_thread_join(sweeper->thread);
    sweep(sweeper);
    __atomic_fetch_add(&shared->lost, shared->sweep_skipped, __ATOMIC_RELAXED);
    shared->closing_waits = true;
    sweep(sweeper);
    g_async_queue_unref(sweeper->quit);
    g_free(sweeper);
}
