/*
 * Uprobes: one file's breakpoints, in one process or in all.
 *
 * They belong to descriptors, so the kernel takes them out when we end, however we end. It cannot
 * pass them on to a child: a uprobe event that is inherited makes the target's fork() fail.
 */
#pragma once

#include "probes/site.h"

/* Linux 6.10's link for many uprobes at once. Its program must be loaded with this type. */
#define UPROBE_MULTI_ATTACH_TYPE 48
bool uprobes_have_multi(void);

struct uprobe_request {
    int program_fd, file_fd;
    const struct probe_site *sites;
    size_t site_count;
    pid_t pid; /* 0 for every process */
    enum probe_phase phase;
};

/* Appends descriptors to @fds, even on failure. errno is then ESRCH if the process has gone. */
bool uprobes_attach(const struct uprobe_request *request, GArray *fds, GError **error);

/* Closing a descriptor waits for RCU grace periods, so threads of their own do it. */
struct uprobe_closer;
struct uprobe_closer *uprobe_closer_new(GError **error);
/* Waits until all are closed. */
void uprobe_closer_free(struct uprobe_closer *closer);
/* Empties @fds. */
void uprobe_closer_take(struct uprobe_closer *closer, GArray *fds);
unsigned uprobe_closer_backlog(struct uprobe_closer *closer);
