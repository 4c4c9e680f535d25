/*
 * Named uprobes: those that a process can hand on to its children.
 *
 * The kernel copies a perf event to a new task before that runs, if the event is inheritable. That
 * works only for a uprobe that is defined by name in tracefs; one of uprobes.h would make the fork
 * fail. A process has the breakpoint while any of its threads has an event for it, also across an
 * exec, and a hit runs the program once however many events there are. Events belong to
 * descriptors, and closing one takes all its copies with it.
 */
#pragma once

#include "sampler/uprobes.h"

/* One recording's group in tracefs, with its janitor (janitor.h). */
struct uprobe_group;
struct uprobe_group *uprobe_group_new(GError **error);
void uprobe_group_free(struct uprobe_group *group);
/* Empties @fds, which are slow to close. They are closed even after unspool has ended. */
void uprobe_group_take(struct uprobe_group *group, GArray *fds);

/* One file's. They are in no process yet, so @request has no PID. */
struct named_uprobes;
struct named_uprobes *named_uprobes_define(struct uprobe_group *group,
                                           const struct uprobe_request *request, GError **error);
/* Close their events first. */
void named_uprobes_delete(struct named_uprobes *named);

/*
 * These append descriptors to @fds, even on failure. errno is then ESRCH if the process has gone.
 * The first probes one process, and the second also whatever its threads go on to start. It leaves
 * out the threads for which it cannot spare descriptors.
 */
bool named_uprobes_open(const struct named_uprobes *named, pid_t pid, GArray *fds, GError **error);
bool named_uprobes_bequeath(const struct named_uprobes *named, pid_t pid, GArray *fds,
                            bool *has_every_thread, GError **error);

/*
 * When a CPU switches between tasks whose events are all copies of the same ones, the kernel lets
 * them trade events. The first to exit then ends the other's probes. This descriptor, or -1, is an
 * event that no other process has, so that @pid trades with none.
 */
int named_uprobes_set_apart(pid_t pid);
/* False on a kernel where heirs never trade, whether or not they have been set apart. */
bool named_uprobes_can_be_traded(void);
