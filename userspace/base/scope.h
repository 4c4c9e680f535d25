/* Scope-bound resources that GLib 2.74 has no cleanup for. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

static inline void fd_clear(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

/* `autofd int fd = open(...);` g_steal_fd() hands it on. */
#define autofd __attribute__((cleanup(fd_clear)))

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* `autoptr(profile) p = ...;` for a `struct profile` declared with AUTOPTR_DEFINE. */
#define autoptr(name) __attribute__((cleanup(name##_autoptr_clear))) struct name *
#define AUTOPTR_DEFINE(name, release)                             \
    static inline void name##_autoptr_clear(struct name **object) \
    {                                                             \
        if (*object)                                              \
            release(*object);                                     \
    }

/* Holds the GMutex until the end of the scope. */
#define LOCK_SCOPE(mutex) G_GNUC_UNUSED g_autoptr(GMutexLocker) locker_ = g_mutex_locker_new(mutex)
