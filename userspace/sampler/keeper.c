#include "sampler/keeper.h"

#include "base/shortage.h"
#include "base/thread.h"
#include "sampler/deferred.h"

#include <string.h>

#define TIDY_INTERVAL_US (2 * G_TIME_SPAN_SECOND)

enum job_kind {
    JOB_REPORT,
    JOB_LOADED,
    JOB_SAMPLE,
    JOB_FLUSH,
    JOB_QUIT,
};

struct job {
    enum job_kind kind;
    void *data;
    size_t size;
    struct file *awaited; /* a sample that is in this file's queue */
};

struct keeper {
    struct program *program;
    struct codes *codes;
    struct files *files;
    struct unwinder *unwinder;
    GHashTable *waiting; /* the set of samples that are in some file's queue */
    GAsyncQueue *jobs;
    GThread *thread;
    sample_sink sink;
    void *context;

    GMutex lock; /* for the rest */
    GCond changed;
    size_t held_bytes; /* of deferred samples */
    unsigned queued_jobs, loading_files;
};

static void push(struct keeper *keeper, enum job_kind kind, void *data, size_t size)
{
    struct job *job = g_new(struct job, 1);
    *job = (struct job){kind, data, size, NULL};
    g_mutex_lock(&keeper->lock);
    keeper->queued_jobs++;
    g_mutex_unlock(&keeper->lock);
    g_async_queue_push(keeper->jobs, job);
}

struct deferred_attempt {
    struct job *job;
    struct sample_record finished;
};

/* Checking a guessed frame opens a file, and may start a worker. */
static void attempt_walk(void *data, void *context)
{
    struct deferred_attempt *attempt = data;
    struct keeper *keeper = context;
    attempt->job->awaited =
        deferred_walk(attempt->job->data, keeper->unwinder, keeper->files, &attempt->finished);
    if (shortage_met())
        unwinder_forget(keeper->unwinder);
}

/* Finishes the sample, unless it @may_wait for a file. */
static void try_sample(struct keeper *keeper, struct job *job, bool may_wait)
{
    struct deferred_attempt attempt;
    attempt.job = job;
    shortage_outlast(attempt_walk, &attempt, keeper, NULL);
    if (job->awaited && !job->awaited->retry_at && may_wait) {
        g_queue_push_tail(&job->awaited->waiting, job);
        g_hash_table_add(keeper->waiting, job);
        return;
    }

    keeper->sink(&attempt.finished, true, keeper->context);
    g_mutex_lock(&keeper->lock);
    keeper->held_bytes -= job->size;
    g_mutex_unlock(&keeper->lock);
    g_hash_table_remove(keeper->waiting, job);
    explicit_bzero(job->data, job->size);
    g_free(job->data);
    g_free(job);
}

static void resume_samples(struct keeper *keeper, struct file *file, bool may_wait)
{
    for (guint count = file->waiting.length; count > 0; count--)
        try_sample(keeper, g_queue_pop_head(&file->waiting), may_wait);
}

static void flush_samples(struct keeper *keeper)
{
    while (g_hash_table_size(keeper->waiting)) {
        GHashTableIter each;
        struct job *job;
        g_hash_table_iter_init(&each, keeper->waiting);
        g_hash_table_iter_next(&each, (void **)&job, NULL);
        resume_samples(keeper, job->awaited, false);
    }
}

static void run_job(struct keeper *keeper, struct job *job)
{
    if (job->kind == JOB_SAMPLE) {
        try_sample(keeper, job, true);
        return;
    }
    if (job->kind == JOB_REPORT) {
        files_report(keeper->files, job->data);
        g_free(job->data);
    } else if (job->kind == JOB_LOADED) {
        resume_samples(keeper, files_finish(keeper->files, job->data), true);
    } else {
        files_stop_preloading(keeper->files);
        flush_samples(keeper);
    }
    g_free(job);
}

static void *run(void *context)
{
    struct keeper *keeper = context;
    int64_t tidied_at_us = g_get_monotonic_time();
    for (bool quit = false; !quit;) {
        struct job *job = g_async_queue_timeout_pop(keeper->jobs, 30 * TIDY_INTERVAL_US);
        if (job) {
            quit = job->kind == JOB_QUIT;
            run_job(keeper, job);
            if (g_async_queue_length(keeper->jobs) <= 0)
                unwinder_close_files(keeper->unwinder);
            LOCK_SCOPE(&keeper->lock);
            keeper->queued_jobs--;
            keeper->loading_files = files_loading(keeper->files);
            g_cond_broadcast(&keeper->changed);
        }
        if (g_get_monotonic_time() - tidied_at_us > TIDY_INTERVAL_US) {
            unwinder_close_files(keeper->unwinder);
            files_forget_unused(keeper->files);
            tidied_at_us = g_get_monotonic_time();
        }
    }
    return NULL;
}

static void on_loaded(struct file_load *load, void *keeper)
{
    push(keeper, JOB_LOADED, load, 0);
}

static void forget_ids(void *context)
{
    struct keeper *keeper = context;
    program_clear_quick_cache(keeper->program);
    unwinder_forget(keeper->unwinder);
}

struct keeper *keeper_start(struct program *program, struct binary_store *store, sample_sink sink,
                            void *context, GError **error)
{
    struct keeper *keeper = g_new0(struct keeper, 1);
    keeper->program = program;
    keeper->codes = codes_new(program, forget_ids, keeper);
    keeper->files = files_new(program, store, keeper->codes, on_loaded, keeper);
    keeper->unwinder = unwinder_new();
    keeper->waiting = g_hash_table_new(NULL, NULL);
    keeper->jobs = g_async_queue_new();
    keeper->sink = sink;
    keeper->context = context;
    g_mutex_init(&keeper->lock);
    g_cond_init(&keeper->changed);
    if (files_add_vdso(keeper->files, error))
        keeper->thread = thread_start("keeper", run, keeper, error);
    if (!keeper->thread)
        g_clear_pointer(&keeper, keeper_free);
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    if (keeper->thread) {
        push(keeper, JOB_QUIT, NULL, 0);
        g_thread_join(keeper->thread);
    }
    files_free(keeper->files);
    codes_free(keeper->codes);
    /* With the other threads gone, only loads that ended late can be left. */
    for (struct job *job; (job = g_async_queue_try_pop(keeper->jobs)); g_free(job))
        file_load_free(job->data);
    unwinder_free(keeper->unwinder);
    g_hash_table_unref(keeper->waiting);
    g_async_queue_unref(keeper->jobs);
    g_mutex_clear(&keeper->lock);
    g_cond_clear(&keeper->changed);
    g_free(keeper);
}

void keeper_report(struct keeper *keeper, const struct file_report *report)
{
    push(keeper, JOB_REPORT, g_memdup2(report, sizeof(*report)), 0);
}

void keeper_defer(struct keeper *keeper, const struct deferred_record *record, size_t size)
{
    g_mutex_lock(&keeper->lock);
    bool fits = keeper->held_bytes + size <= keeper->program->limits.held_bytes;
    keeper->held_bytes += fits ? size : 0;
    g_mutex_unlock(&keeper->lock);
    if (fits)
        push(keeper, JOB_SAMPLE, g_memdup2(record, size), size);
    else
        keeper->sink(deferred_sample(record), false, keeper->context);
}

static bool has_reached(const struct keeper *keeper, enum keeper_goal goal)
{
    if (goal == KEEPER_HAS_ROOM)
        return keeper->held_bytes <= keeper->program->limits.held_bytes / 2;
    if (goal == KEEPER_SAMPLES_DONE)
        return keeper->held_bytes == 0;
    return !keeper->queued_jobs && !keeper->loading_files;
}

void keeper_wait(struct keeper *keeper, enum keeper_goal goal, int64_t timeout_us)
{
    int64_t deadline_us = g_get_monotonic_time() + timeout_us;
    LOCK_SCOPE(&keeper->lock);
    while (!has_reached(keeper, goal) &&
           g_cond_wait_until(&keeper->changed, &keeper->lock, deadline_us))
        ;
}

void keeper_flush(struct keeper *keeper)
{
    push(keeper, JOB_FLUSH, NULL, 0);
    keeper_wait(keeper, KEEPER_SAMPLES_DONE, G_TIME_SPAN_MINUTE);
}

struct code_source keeper_describe(uint32_t binary_id, void *context)
{
    const struct keeper *keeper = context;
    return codes_describe(binary_id, keeper->codes);
}

uint64_t keeper_held_bytes(struct keeper *keeper)
{
    LOCK_SCOPE(&keeper->lock);
    return keeper->held_bytes;
}

uint64_t keeper_table_bytes(const struct keeper *keeper)
{
    return files_table_bytes(keeper->files);
}
