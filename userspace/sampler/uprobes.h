/*
 * Uprobes: one file's breakpoints, in one process or in all.
 *
 * They belong to descriptors, so the kernel takes them out when we end, however we end. A child
 * does not inherit them; named_uprobes.h has the kind that it does.
 */
#pragma once

#include "probes/site.h"

#include <linux/perf_event.h>

/* Linux 6.10's link for many uprobes at once. Its program must be loaded with this type. */
#define UPROBE_MULTI_ATTACH_TYPE 48
bool uprobes_have_multi(void);

/*
 * On x86-64, a return probe ends in a system call from Linux 6.11 on. Until 6.12.14 and 6.13.3 a
 * seccomp filter could refuse that, which kills the process. The arguments are uname()'s.
 */
bool uprobe_returns_could_kill(const char *machine, const char *release);

struct bpf_program;
struct uprobe_program {
    int fd;
    bool is_multi;
};
struct uprobe_program uprobe_program_of(const struct bpf_program *program);

struct uprobe_request {
    struct uprobe_program program;
    int file_fd;
    const struct probe_site *sites;
    size_t site_count;
    pid_t pid; /* 0 for every process */
    enum probe_phase phase;
};

/* Appends descriptors to @fds, even on failure. errno is then ESRCH if the process has gone. */
bool uprobes_attach(const struct uprobe_request *request, GArray *fds, GError **error);

/* A disabled event, or one that runs a program. @pid 0 is every process. Below 0 on failure. */
int uprobe_open_event(struct perf_event_attr *attr, pid_t pid);
int uprobe_link_event(struct perf_event_attr *attr, pid_t pid, int program_fd,
                      union probe_cookie cookie);
/* Sets the error from errno, which it keeps, and is false. */
bool uprobe_refused(GError **error);

static inline GArray *fds_new(void)
{
    return g_array_new(false, false, sizeof(int));
}

/* False if @fd is a failure. */
static inline bool fds_keep(GArray *fds, int fd)
{
    if (fd >= 0)
        g_array_append_val(fds, fd);
    return fd >= 0;
}

/* Closing a descriptor waits for RCU grace periods, so threads of their own do it. */
struct uprobe_closer;
struct uprobe_closer *uprobe_closer_new(GError **error);
/* Waits until all are closed. */
void uprobe_closer_free(struct uprobe_closer *closer);
/* Empties @fds. */
void uprobe_closer_take(struct uprobe_closer *closer, GArray *fds);
unsigned uprobe_closer_backlog(struct uprobe_closer *closer);
