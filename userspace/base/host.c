#include "base/host.h"

#include <glib.h>
#include <sys/stat.h>

/* PROC_PID_INIT_INO */
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

/* 0 if we may not know. */
static ino_t namespace_of(const char *process, const char *kind)
{
    g_autofree char *link = g_strconcat("/proc/", process, "/ns/", kind, NULL);
    struct stat status;
    return stat(link, &status) == 0 ? status.st_ino : 0;
}

bool host_has_other_namespace(const char *kind)
{
    ino_t theirs = namespace_of("1", kind);
    return theirs && theirs != namespace_of("self", kind);
}

bool host_shares_pids(void)
{
    return namespace_of("self", "pid") == INITIAL_PID_NAMESPACE_INODE;
}
