#include "base/shortage_note.h"

#include <errno.h>
#include <stddef.h>

static _Thread_local enum shortage *noted; /* NULL outside an attempt */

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

enum shortage shortage_attempt(attempt_function attempt, void *job, void *context)
{
    enum shortage met = SHORTAGE_NONE, *outer = noted;
    noted = &met;
    attempt(job, context);
    noted = outer;
    return met;
}

bool shortage_is_in_attempt(void)
{
    return noted;
}
