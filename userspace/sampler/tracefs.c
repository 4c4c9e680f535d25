#include "sampler/tracefs.h"

#include "base/scope.h"

#include <fcntl.h>
#include <sys/mount.h>

int tracefs_open(bool is_writable)
{
    autofd int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, is_writable ? 0 : MOUNT_ATTR_RDONLY);
}

int tracefs_event_id(int tracefs, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/events/%s/id", tracefs, name);
    g_autofree char *id = NULL;
    return g_file_get_contents(path, &id, NULL, NULL) ? (int)g_ascii_strtoll(id, NULL, 10) : -1;
}
