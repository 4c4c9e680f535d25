/*
 * The user on whose behalf root is working.
 *
 * Under sudo, doas or pkexec, files are created and commands are run as the user who asked, so
 * that the kernel, not this program, decides what a path of theirs may reach.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    char *name; /* NULL, as is home, for a number that is in no user database */
    char *home;
};

/* By name, or by number. */
struct user *user_find(const char *name, GError **error);
void user_free(struct user *user);
AUTOPTR_DEFINE(user, user_free)

/* The user who became root to run us. NULL if none did, or did so to get a shell. */
const struct user *user_invoking(void);

/* For good, in a process that has one thread. Sets errno. */
bool user_become(const struct user *user);

/*
 * Calls @work with the invoking user's permissions and no capabilities, or with our own if there
 * is no such user. Other threads are not affected.
 */
bool user_act(bool (*work)(void *context, GError **error), void *context, GError **error);
