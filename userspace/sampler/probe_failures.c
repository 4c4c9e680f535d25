#include "sampler/probe_failures.h"

#include "base/text.h"

#define MAX_TOLD 20

void probe_failures_add(struct probe_failures *failures, pid_t pid, const char *name,
                        const char *reason)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid), *present = NULL;
    if (!name && g_file_get_contents(path, &present, NULL, NULL))
        name = g_strchomp(present);
    name = name ?: "a process";
    failures->told = failures->told ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_size(failures->told) >= MAX_TOLD ||
        !g_hash_table_add(failures->told, g_strdup_printf("%.15s%s", name, reason)))
        return;
    g_autoptr(GError) error = NULL;
    error_set(&error, UNSPOOL_ERROR_FAILED, "cannot probe %s%s (PID %d): %s", failures->subject,
              name, pid, reason);
    if (failures->are_printed)
        notice("%s", error->message);
    else if (!failures->first)
        failures->first = g_steal_pointer(&error);
}

void probe_failures_clear(struct probe_failures *failures)
{
    g_clear_pointer(&failures->told, g_hash_table_unref);
    g_clear_error(&failures->first);
}
