/*
 * The janitor: a process that deletes our probes' definitions from tracefs.
 *
 * A definition places no breakpoint, but it outlives its maker, and keeps its file's mount busy. So
 * the janitor waits for unspool to end, however it ends, and deletes them then. It also deletes
 * those of an unspool whose janitor was killed. The kernel refuses to delete one that is in use.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

/* Every unspool's definitions are called unspool_PID_XXXXXXXX/siteN. No others are touched. */
#define JANITOR_GROUP_PREFIX "unspool_"

struct janitor;

/* It stays until @group is empty. Hold a shared flock() on uprobe_events while one is unused. */
struct janitor *janitor_start(int tracefs, const char *group, GError **error);
/* Does not wait for it, but exit() will if it could be killed along with us. */
void janitor_dismiss(struct janitor *janitor);

pid_t janitor_pid(const struct janitor *janitor);
/*
 * Empties @fds. The janitor closes them, and then deletes what is no longer in use. The kernel
 * takes up to a tenth of a second over a uprobe's last descriptor, one uprobe at a time.
 */
void janitor_take(struct janitor *janitor, GArray *fds);
