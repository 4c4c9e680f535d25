/* Starting threads where the number of tasks is limited. g_thread_new() would abort. */
#pragma once

#include "base/error.h"

/* As g_thread_new(). Waits a moment for another task to end, and then fails with the cause. */
GThread *thread_start(const char *name, GThreadFunc run, void *context, GError **error);

/* Proves that @count more tasks can run at once, whichever limit applies. */
bool threads_check_room(unsigned count, GError **error);
