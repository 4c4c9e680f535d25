#include "sampler/miss_handler.h"

#include "base/shortage.h"
#include "base/thread.h"
#include "sampler/deferred.h"

#include <string.h>

#define TIDY_INTERVAL_US (2 * G_TIME_SPAN_SECOND)
#define MAX_INFERENCES_AWAITED 6

enum job_kind {
    JOB_REPORT,
    JOB_NEED,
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
    unsigned inferences;  /* that it has waited for */
};

struct miss_handler {
    struct program *program;
    struct binary_ids *ids;
    struct files *files;
    struct unwinder *unwinder;
    unsigned id_generation; /* of the unwinder's caches */
    GHashTable *waiting;    /* the set of samples that are in some file's queue */
    GAsyncQueue *jobs;
    GThread *thread;
    struct live_profile *live;

    GMutex lock; /* for the rest */
    GCond changed;
    size_t held_bytes; /* of deferred samples */
    unsigned queued_jobs, loading_files;
};

static void push(struct miss_handler *handler, enum job_kind kind, void *data, size_t size)
{
    struct job *job = g_new(struct job, 1);
    *job = (struct job){kind, data, size, NULL, 0};
    g_mutex_lock(&handler->lock);
    handler->queued_jobs++;
    g_mutex_unlock(&handler->lock);
    g_async_queue_push(handler->jobs, job);
}

struct deferred_attempt {
    struct job *job;
    bool awaits_rules;
    struct sample_record finished;
};

/* Checking a guessed frame opens a file, and may start a worker. */
static void attempt_walk(void *data, void *context)
{
    struct deferred_attempt *attempt = data;
    struct miss_handler *handler = context;
    if (binary_ids_were_reused(handler->ids, &handler->id_generation))
        unwinder_forget(handler->unwinder);
    attempt->job->awaited = deferred_walk(attempt->job->data, handler->unwinder, handler->files,
                                          attempt->awaits_rules, &attempt->finished);
    if (shortage_met())
        unwinder_forget(handler->unwinder);
}

/* Unread code can still be walked by guesses, which is better than losing later samples' stacks. */
static bool may_await_rules(struct miss_handler *handler, const struct job *job)
{
    return job->inferences < MAX_INFERENCES_AWAITED &&
           miss_handler_held_bytes(handler) <= handler->program->limits.held_bytes / 2;
}

/* Samples that wait long for a large file must leave room for those of every other program. */
static bool has_room_to_wait(struct miss_handler *handler, const struct file *file)
{
    return !file_is_large(file) ||
           miss_handler_held_bytes(handler) <= handler->program->limits.held_bytes / 8 * 7;
}

/* Finishes the sample, unless it @may_wait for a file. */
static void try_sample(struct miss_handler *handler, struct job *job, bool may_wait)
{
    struct deferred_attempt attempt;
    attempt.job = job;
    attempt.awaits_rules = may_wait && may_await_rules(handler, job);
    bool has_waited = job->awaited;
    shortage_outlast(attempt_walk, &attempt, handler, NULL);
    if (job->awaited && !job->awaited->retry_at && may_wait &&
        (has_waited || has_room_to_wait(handler, job->awaited))) {
        g_queue_push_tail(&job->awaited->waiting, job);
        g_hash_table_add(handler->waiting, job);
        job->inferences += job->awaited->entry.state == CODE_HAS_TABLE;
        return;
    }

    live_profile_add(handler->live, &attempt.finished, true);
    g_mutex_lock(&handler->lock);
    handler->held_bytes -= job->size;
    g_mutex_unlock(&handler->lock);
    g_hash_table_remove(handler->waiting, job);
    explicit_bzero(job->data, job->size);
    g_free(job->data);
    g_free(job);
}

static void resume_samples(struct miss_handler *handler, struct file *file, bool may_wait)
{
    for (guint count = file->waiting.length; count > 0; count--)
        try_sample(handler, g_queue_pop_head(&file->waiting), may_wait);
}

static void flush_samples(struct miss_handler *handler)
{
    while (g_hash_table_size(handler->waiting)) {
        GHashTableIter each;
        struct job *job;
        g_hash_table_iter_init(&each, handler->waiting);
        g_hash_table_iter_next(&each, (void **)&job, NULL);
        resume_samples(handler, job->awaited, false);
    }
}

static void run_job(struct miss_handler *handler, struct job *job)
{
    if (job->kind == JOB_SAMPLE) {
        try_sample(handler, job, true);
        return;
    }
    if (job->kind == JOB_REPORT) {
        files_report(handler->files, job->data);
        g_free(job->data);
    } else if (job->kind == JOB_NEED) {
        struct file *file = files_find(handler->files, job->data);
        if (file)
            files_need(handler->files, file);
        g_free(job->data);
    } else if (job->kind == JOB_LOADED) {
        resume_samples(handler, files_finish(handler->files, job->data), true);
    } else {
        files_stop_preloading(handler->files);
        flush_samples(handler);
    }
    g_free(job);
}

static void *run(void *context)
{
    struct miss_handler *handler = context;
    int64_t tidied_at_us = g_get_monotonic_time();
    for (bool quit = false; !quit;) {
        struct job *job = g_async_queue_timeout_pop(handler->jobs, 30 * TIDY_INTERVAL_US);
        if (job) {
            quit = job->kind == JOB_QUIT;
            run_job(handler, job);
            files_start_inferring(handler->files);
            if (g_async_queue_length(handler->jobs) <= 0)
                unwinder_close_files(handler->unwinder);
            LOCK_SCOPE(&handler->lock);
            handler->queued_jobs--;
            handler->loading_files = files_loading(handler->files);
            g_cond_broadcast(&handler->changed);
        }
        if (g_get_monotonic_time() - tidied_at_us > TIDY_INTERVAL_US) {
            unwinder_close_files(handler->unwinder);
            files_forget_unused(handler->files);
            tidied_at_us = g_get_monotonic_time();
        }
    }
    return NULL;
}

static void on_loaded(struct file_load *load, void *handler)
{
    push(handler, JOB_LOADED, load, 0);
}

struct miss_handler *miss_handler_start(struct program *program, struct binary_store *store,
                                        struct binary_ids *ids, struct live_profile *live,
                                        GError **error)
{
    struct miss_handler *handler = g_new0(struct miss_handler, 1);
    handler->program = program;
    handler->ids = ids;
    handler->files = files_new(program, store, ids, on_loaded, handler);
    handler->unwinder = unwinder_new();
    handler->waiting = g_hash_table_new(NULL, NULL);
    handler->jobs = g_async_queue_new();
    handler->live = live;
    g_mutex_init(&handler->lock);
    g_cond_init(&handler->changed);
    if (files_add_vdso(handler->files, error))
        handler->thread = thread_start("miss-handler", run, handler, error);
    if (!handler->thread)
        g_clear_pointer(&handler, miss_handler_free);
    return handler;
}

void miss_handler_free(struct miss_handler *handler)
{
    if (handler->thread) {
        push(handler, JOB_QUIT, NULL, 0);
        g_thread_join(handler->thread);
    }
    files_free(handler->files);
    /* With the other threads gone, only loads that ended late can be left. */
    for (struct job *job; (job = g_async_queue_try_pop(handler->jobs)); g_free(job))
        file_load_free(job->data);
    unwinder_free(handler->unwinder);
    g_hash_table_unref(handler->waiting);
    g_async_queue_unref(handler->jobs);
    g_mutex_clear(&handler->lock);
    g_cond_clear(&handler->changed);
    g_free(handler);
}

void miss_handler_report(struct miss_handler *handler, const struct file_report *report)
{
    push(handler, JOB_REPORT, g_memdup2(report, sizeof(*report)), 0);
}

void miss_handler_need(struct miss_handler *handler, const struct file_key *key)
{
    push(handler, JOB_NEED, g_memdup2(key, sizeof(*key)), 0);
}

void miss_handler_defer(struct miss_handler *handler, const struct deferred_record *record,
                        size_t size)
{
    g_mutex_lock(&handler->lock);
    bool fits = handler->held_bytes + size <= handler->program->limits.held_bytes;
    handler->held_bytes += fits ? size : 0;
    g_mutex_unlock(&handler->lock);
    if (fits)
        push(handler, JOB_SAMPLE, g_memdup2(record, size), size);
    else
        live_profile_add(handler->live, deferred_sample(record), false);
}

static bool has_reached(const struct miss_handler *handler, enum miss_handler_goal goal)
{
    if (goal == MISSES_HAVE_ROOM)
        return handler->held_bytes <= handler->program->limits.held_bytes / 2;
    if (goal == MISSES_SAMPLES_DONE)
        return handler->held_bytes == 0;
    return !handler->queued_jobs && !handler->loading_files;
}

void miss_handler_wait(struct miss_handler *handler, enum miss_handler_goal goal,
                       int64_t timeout_us)
{
    int64_t deadline_us = g_get_monotonic_time() + timeout_us;
    LOCK_SCOPE(&handler->lock);
    while (!has_reached(handler, goal) &&
           g_cond_wait_until(&handler->changed, &handler->lock, deadline_us))
        ;
}

void miss_handler_flush(struct miss_handler *handler)
{
    push(handler, JOB_FLUSH, NULL, 0);
    miss_handler_wait(handler, MISSES_SAMPLES_DONE, G_TIME_SPAN_MINUTE);
}

uint64_t miss_handler_held_bytes(struct miss_handler *handler)
{
    LOCK_SCOPE(&handler->lock);
    return handler->held_bytes;
}

uint64_t miss_handler_table_bytes(const struct miss_handler *handler)
{
    return files_table_bytes(handler->files);
}
