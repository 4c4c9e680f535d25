#include "base/thread.h"

GThread *thread_start(const char *name, GThreadFunc run, void *context, GError **error)
{
    return g_thread_try_new(name, run, context, error);
}
