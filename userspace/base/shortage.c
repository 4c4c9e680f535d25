#include "base/shortage.h"

#define PATIENCE_US (10 * G_TIME_SPAN_SECOND)
#define MOST_PAUSE_US 100000
/* The pauses double, and come to an eighth of a second. */
#define FIRST_TASK_PAUSE_US 250UL
#define TASK_TRIES 9

static _Thread_local unsigned retries_under_way;

static GRecMutex retry_lock;
static _Atomic bool out_of_patience;

bool shortage_await_task(unsigned *tries)
{
    if (shortage_met() || *tries >= (out_of_patience ? TASK_TRIES / 2 : TASK_TRIES)) {
        shortage_note(SHORTAGE_TASKS);
        return false;
    }
    g_usleep(FIRST_TASK_PAUSE_US << (*tries)++);
    return true;
}

static enum shortage retry(attempt_function attempt, void *job, void *context)
{
    g_rec_mutex_lock(&retry_lock);
    int64_t end_us = g_get_monotonic_time() + (out_of_patience ? 0 : PATIENCE_US);
    enum shortage met;
    retries_under_way++;
    /* Memory is not waited for: each try may fill it. The pause is random to part two rivals. */
    while ((met = shortage_attempt(attempt, job, context)) && met != SHORTAGE_MEMORY &&
           g_get_monotonic_time() < end_us)
        g_usleep((gulong)g_random_int_range(0, MOST_PAUSE_US));
    retries_under_way--;
    out_of_patience = met && met != SHORTAGE_MEMORY;
    g_rec_mutex_unlock(&retry_lock);
    return met;
}

bool shortage_outlast(attempt_function attempt, void *job, void *context, GError **error)
{
    enum shortage met = shortage_attempt(attempt, job, context);
    met = met ? retry(attempt, job, context) : met;
    return !met || fail(error, "%s", shortage_text(met));
}

bool shortage_is_first_attempt(void)
{
    return shortage_is_in_attempt() && !retries_under_way;
}
