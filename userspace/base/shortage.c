#include "base/shortage.h"

#include <errno.h>

#define PATIENCE_US (10 * G_TIME_SPAN_SECOND)
#define MOST_PAUSE_US 100000
/* The pauses double, and come to an eighth of a second. */
#define FIRST_TASK_PAUSE_US 250UL
#define TASK_TRIES 9

static _Thread_local enum shortage *noted; /* NULL outside an attempt */
static _Thread_local unsigned retries_under_way;

static GRecMutex retry_lock;
static _Atomic bool out_of_patience;

enum shortage shortage_of_errno(int cause)
{
    if (cause == EMFILE || cause == ENFILE || cause == ETOOMANYREFS)
        return SHORTAGE_DESCRIPTORS;
    return cause == ENOMEM ? SHORTAGE_MEMORY : SHORTAGE_NONE;
}

const char *shortage_text(enum shortage shortage)
{
    if (shortage == SHORTAGE_TASKS)
        return "too few threads and processes can be started; raise the cgroup's pids.max "
               "(systemd's TasksMax) or `ulimit -u`";
    if (shortage == SHORTAGE_DESCRIPTORS)
        return "too few files can be opened; raise `ulimit -n` (systemd's LimitNOFILE)";
    return "there is too little memory; raise the cgroup's limit (systemd's MemoryMax) or --memory";
}

void shortage_note(enum shortage shortage)
{
    if (noted && !*noted)
        *noted = shortage;
}

enum shortage shortage_met(void)
{
    return noted ? *noted : SHORTAGE_NONE;
}

bool shortage_await_task(unsigned *tries)
{
    if (shortage_met() || *tries >= (out_of_patience ? TASK_TRIES / 2 : TASK_TRIES)) {
        shortage_note(SHORTAGE_TASKS);
        return false;
    }
    g_usleep(FIRST_TASK_PAUSE_US << (*tries)++);
    return true;
}

enum shortage shortage_attempt(attempt_function attempt, void *job, void *context)
{
    enum shortage met = SHORTAGE_NONE, *outer = noted;
    noted = &met;
    attempt(job, context);
    noted = outer;
    return met;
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
    return noted && !retries_under_way;
}
