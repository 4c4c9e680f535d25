#include "base/memory.h"
#include "base/pool.h"
#include "sandbox/worker.h"

#include <criterion/criterion.h>

#define JOBS 40

struct job {
    unsigned shortages_left;
    enum shortage kind;
    unsigned finishes;
    bool was_given_up;
};

static void attempt(void *data, G_GNUC_UNUSED void *finished)
{
    struct job *job = data;
    if (job->shortages_left) {
        job->shortages_left--;
        shortage_note(job->kind);
    }
}

static void finish(void *data, const GError *shortage, void *finished)
{
    struct job *job = data;
    job->finishes++;
    job->was_given_up = shortage;
    g_async_queue_push(finished, job);
}

Test(shortage, a_pool_repeats_each_job_and_gives_up_only_on_a_lasting_shortage)
{
    g_autoptr(GAsyncQueue) finished = g_async_queue_new();
    struct pool *pool = pool_new("test", 4, (struct pool_work){attempt, finish, finished});
    struct job jobs[JOBS];
    for (unsigned i = 0; i < JOBS; i++) {
        jobs[i] = i % 10 ? (struct job){i % 3, .kind = SHORTAGE_DESCRIPTORS}
                         : (struct job){UINT_MAX, .kind = SHORTAGE_MEMORY};
        pool_push(pool, &jobs[i]);
    }
    for (unsigned i = 0; i < JOBS; i++)
        g_async_queue_pop(finished);
    pool_free(pool, NULL);
    for (unsigned i = 0; i < JOBS; i++) {
        cr_assert_eq(jobs[i].finishes, 1);
        cr_assert_eq(jobs[i].was_given_up, i % 10 == 0);
        cr_assert(jobs[i].was_given_up || !jobs[i].shortages_left);
    }
}

/* Like a library that takes a failed allocation for a missing section. */
static bool make_do(struct channel *parent, GError **error)
{
    g_autofree void *memory = g_try_malloc(64 * MIB);
    return channel_send(parent, "!", memory != NULL, -1, error);
}

static bool insist(struct channel *parent, GError **error)
{
    g_autofree char *memory = g_malloc0(64 * MIB);
    return channel_send(parent, memory, 1, -1, error);
}

static void ask(void *run, void *answer_size)
{
    autoptr(channel) worker =
        worker_start(*(worker_main *)run, &(struct worker_limits){.memory_bytes = 256 * MIB}, NULL);
    g_autoptr(GBytes) answer = channel_receive(worker, 1, NULL, NULL);
    *(int *)answer_size = answer ? (int)g_bytes_get_size(answer) : -1;
}

Test(shortage, a_worker_that_outgrows_its_ration_gives_no_answer_and_gets_more_alone)
{
    cr_assert(workers_init(NULL));
    worker_main workers[] = {make_do, insist};
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++) {
        int answer_size;
        workers_ration_memory(32 * MIB, 32 * MIB);
        cr_assert_not(shortage_outlast(ask, &workers[i], &answer_size, NULL));
        cr_assert_eq(answer_size, -1);

        workers_ration_memory(32 * MIB, 200 * MIB);
        cr_assert(shortage_outlast(ask, &workers[i], &answer_size, NULL));
        cr_assert_eq(answer_size, 1);
    }
}
