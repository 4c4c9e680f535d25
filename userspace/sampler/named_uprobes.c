#include "sampler/named_uprobes.h"

#include "sampler/janitor.h"
#include "sampler/tracefs.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

/* Of the descriptors that we may have, for one process's threads. */
#define THREADS_SHARE 8

struct uprobe_group {
    char name[32];
    unsigned count;
    int tracefs;
    struct janitor *janitor;
};

struct named_uprobes {
    struct uprobe_group *group;
    GArray *ids;   /* int, in the order in which they are to be placed */
    GArray *links; /* each ties the program to one of them, whichever event is hit */
};

struct uprobe_group *uprobe_group_new(GError **error)
{
    struct uprobe_group *group = g_new0(struct uprobe_group, 1);
    g_snprintf(group->name, sizeof(group->name), JANITOR_GROUP_PREFIX "%d_%08x", getpid(),
               g_random_int());
    if ((group->tracefs = tracefs_open(true)) < 0)
        error_set_errno(error, "cannot mount tracefs to define probes");
    else
        group->janitor = janitor_start(group->tracefs, group->name, error);
    if (!group->janitor)
        g_clear_pointer(&group, uprobe_group_free);
    return group;
}

void uprobe_group_free(struct uprobe_group *group)
{
    g_clear_pointer(&group->janitor, janitor_dismiss);
    fd_clear(&group->tracefs);
    g_free(group);
}

void uprobe_group_take(struct uprobe_group *group, GArray *fds)
{
    janitor_take(group->janitor, fds);
}

/*
 * Each site has a name of its own. Sites may share one, which would be quicker, but most kernels
 * then free them while they are in use if somebody deletes that name.
 */
static bool define(struct named_uprobes *named, int list, const struct uprobe_request *request,
                   const struct probe_site *site)
{
    struct uprobe_group *group = named->group;
    g_autofree char *name = g_strdup_printf("%s/site%u", group->name, group->count++);
    if (dprintf(list, "%c:%s /proc/self/fd/%d:%#x\n", site->cookie.trap == TRAP_RETURN ? 'r' : 'p',
                name, request->file_fd, site->file_offset) < 0)
        return false;
    int id = tracefs_event_id(group->tracefs, name);
    g_array_append_val(named->ids, id);
    /* A link needs an event, and an event a task. The janitor neither execs nor forks. */
    struct perf_event_attr attr = {
        .type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id, .enable_on_exec = true};
    return fds_keep(named->links, uprobe_link_event(&attr, janitor_pid(group->janitor),
                                                    request->program.fd, site->cookie));
}

struct named_uprobes *named_uprobes_define(struct uprobe_group *group,
                                           const struct uprobe_request *request, GError **error)
{
    struct named_uprobes *named = g_new(struct named_uprobes, 1);
    *named = (struct named_uprobes){group, g_array_new(false, false, sizeof(int)), fds_new()};
    /* O_TRUNC would delete everybody's definitions. */
    autofd int list = openat(group->tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    bool is_defined = list >= 0 && flock(list, LOCK_SH) == 0;
    /* Return probes first, so that every call whose entry is seen has its return seen. */
    for (int returns = true; returns >= 0; returns--)
        for (size_t i = 0; is_defined && i < request->site_count; i++)
            if ((request->sites[i].cookie.trap == TRAP_RETURN) == returns)
                is_defined = define(named, list, request, &request->sites[i]);
    if (is_defined)
        return named;
    uprobe_refused(error);
    named_uprobes_delete(named);
    return NULL;
}

void named_uprobes_delete(struct named_uprobes *named)
{
    uprobe_group_take(named->group, named->links);
    g_array_unref(named->links);
    g_array_unref(named->ids);
    g_free(named);
}

static bool open_all(const struct named_uprobes *named, pid_t tid, bool inherit, GArray *fds)
{
    for (guint i = 0; i < named->ids->len; i++) {
        struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
                                       .config = (uint64_t)g_array_index(named->ids, int, i),
                                       .inherit = inherit};
        if (!fds_keep(fds, uprobe_open_event(&attr, tid)))
            return false;
    }
    return true;
}

bool named_uprobes_open(const struct named_uprobes *named, pid_t pid, GArray *fds, GError **error)
{
    return open_all(named, pid, false, fds) || uprobe_refused(error);
}

/* From Linux 6.12, no task with a copy of this trades events. Earlier kernels refuse it. */
static int keep_heirs_apart(pid_t tid)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
                                   .inherit = true};
    return uprobe_open_event(&attr, tid);
}

bool named_uprobes_can_be_traded(void)
{
    autofd int trial = keep_heirs_apart(gettid());
    return trial < 0;
}

bool named_uprobes_bequeath(const struct named_uprobes *named, pid_t pid, GArray *fds,
                            bool *has_every_thread, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    *has_every_thread = true;
    for (const char *name; threads && (name = g_dir_read_name(threads));) {
        if (!(*has_every_thread = fds->len < limit.rlim_cur / THREADS_SHARE))
            break;
        pid_t tid = (pid_t)g_ascii_strtoll(name, NULL, 10);
        fds_keep(fds, keep_heirs_apart(tid));
        if (!open_all(named, tid, true, fds) && errno != ESRCH)
            return uprobe_refused(error);
    }
    return true;
}

int named_uprobes_set_apart(pid_t pid)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .inherit = true,
                                   .inherit_thread = true};
    return uprobe_open_event(&attr, pid);
}
