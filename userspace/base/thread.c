#include "base/thread.h"

#include "base/scope.h"
#include "base/shortage.h"

GThread *thread_start(const char *name, GThreadFunc run, void *context, GError **error)
{
    GThread *thread;
    for (unsigned tries = 0; !(thread = g_thread_try_new(name, run, context, NULL));)
        if (!shortage_await_task(&tries)) {
            error_set(error, UNSPOOL_ERROR_FAILED, "%s", shortage_text(SHORTAGE_TASKS));
            break;
        }
    return thread;
}

static void *pass_gate(void *gate)
{
    LOCK_SCOPE(gate);
    return NULL;
}

bool threads_check_room(unsigned count, GError **error)
{
    GMutex gate = {0};
    g_autofree GThread **threads = g_new(GThread *, count);
    unsigned started = 0;
    g_mutex_lock(&gate);
    while (started < count && (threads[started] = thread_start("room", pass_gate, &gate, error)))
        started++;
    g_mutex_unlock(&gate);
    for (unsigned i = 0; i < started; i++)
        g_thread_join(threads[i]);
    return started == count;
}
