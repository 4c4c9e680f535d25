#include "sampler/probes.h"

#include "base/text.h"
#include "base/thread.h"
#include "sampler/kernel_features.h"
#include "sampler/notice_relay.h"
#include "sampler/probe_control.h"
#include "sampler/targets.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>

#define CHECK_US (G_TIME_SPAN_SECOND / 4)
#define HEAVY_SHARE 0.2
/* A share of less CPU time than this is only that of a program's start. */
#define LEAST_JUDGED_CPU_NS 100000000

struct probes {
    bool is_heap;
    enum sampler_scope scope;
    pid_t command_pid;
    char **command_files;
    GPtrArray *files, *paths;
    struct uprobe_group *group; /* in a heap profile */
    GArray *unwatched;

    /* The thread's, while it runs. */
    struct program *program;
    struct probe_state *state;
    struct uprobe_closer *closer;
    struct targets *targets;
    struct notice_relay *notices;
    GArray *wide_fds, *decoy_fds;
    struct trap_prices prices;
    struct probe_cost cost;
    bool has_warned, has_exits;

    int quit_fd;
    GThread *thread;
};

static bool may_probe_returns(GError **error)
{
    struct utsname kernel;
    uname(&kernel);
    return (!uprobe_returns_could_kill(kernel.machine, kernel.release) &&
            !kernel_has_backported_return_probes()) ||
           fail(error,
                "a heap profile is not safe on Linux %s, where a seccomp filter can kill a process "
                "at a return probe; Linux 6.12.14 and 6.13.3 mend that",
                kernel.release);
}

struct probes *probes_new(const struct sampler_options *options, GError **error)
{
    bool is_heap = modes[options->mode].source == SOURCE_ALLOCATORS;
    struct uprobe_group *group = NULL;
    if (is_heap && !(may_probe_returns(error) && (group = uprobe_group_new(error))))
        return NULL;
    GPtrArray *files = is_heap ? probed_files_new() : probed_files_named(options->probes, error);
    if (!files)
        return NULL;
    struct probes *probes = g_new(struct probes, 1);
    *probes = (struct probes){
        .is_heap = is_heap,
        .scope = options->scope,
        .command_pid = options->scope == SCOPE_COMMAND ? options->pids[0] : 0,
        .command_files = g_strdupv(options->command_files),
        .files = files,
        .paths = g_ptr_array_new_null_terminated(1, NULL, true),
        .group = group,
        .wide_fds = fds_new(),
        .decoy_fds = fds_new(),
        .quit_fd = -1,
    };
    for (guint i = 0; i < files->len; i++)
        g_ptr_array_add(probes->paths, ((struct probed_file *)files->pdata[i])->path);
    return probes;
}

void probes_free(struct probes *probes)
{
    probes_detach(probes);
    g_clear_pointer(&probes->closer, uprobe_closer_free);
    if (probes->group)
        uprobe_group_take(probes->group, probes->decoy_fds);
    g_array_unref(probes->decoy_fds);
    g_array_unref(probes->wide_fds);
    g_ptr_array_unref(probes->paths);
    g_ptr_array_unref(probes->files);
    g_clear_pointer(&probes->group, uprobe_group_free);
    g_clear_pointer(&probes->unwatched, g_array_unref);
    g_strfreev(probes->command_files);
    g_free(probes);
}

char **probes_files(const struct probes *probes)
{
    return (char **)probes->paths->pdata;
}

static void on_notice(void *context, const struct target_notice *notice, uint64_t apart_ns)
{
    struct probes *probes = context;
    probes->has_exits |= notice->event == TARGET_EXITED || notice->event == TARGET_LEFT;
    targets_notice(probes->targets, notice, apart_ns);
}

static bool add_running(struct probes *probes, GError **error)
{
    g_autoptr(GArray) pids = probe_control_list_targets(probes->program, error);
    for (guint i = 0; pids && i < pids->len; i++)
        targets_add(probes->targets, g_array_index(pids, pid_t, i));
    return pids;
}

/* The phase changes at one instant, so no call counts twice. */
static void narrow(struct probes *probes)
{
    targets_narrow(probes->targets);
    probes->state->phase = PHASE_NARROWED;
    uprobe_closer_take(probes->closer, probes->wide_fds);
}

static void read_cost(struct probes *probes)
{
    probe_cost_read(probes->program, &probes->prices, &probes->cost);
    if (probes->targets)
        targets_read_times(probes->targets, &probes->cost);
}

static void check_cost(struct probes *probes)
{
    read_cost(probes);
    double share = probe_cost_share(&probes->cost);
    probes->has_warned = share > HEAVY_SHARE && probes->cost.target_cpu_ns >= LEAST_JUDGED_CPU_NS;
    if (probes->has_warned)
        notice("the probes are taking %.0f%% of the target's CPU time; Ctrl-C stops and saves",
               100 * share);
}

static bool is_running(uint64_t pid, void *targets)
{
    return targets_have(targets, (pid_t)pid);
}

static void tidy(struct probes *probes)
{
    if (!probes->has_warned)
        check_cost(probes);
    if (__atomic_exchange_n(&probes->state->notices_lost, 0, __ATOMIC_RELAXED))
        add_running(probes, NULL);
    targets_release_files(probes->targets);
    if (probes->has_exits && probes->state->live_count > HEAP_LIVE_LIMIT / 2) {
        probes->has_exits = false;
        probe_control_drop_blocks(probes->program, is_running, probes->targets);
    }
}

static void *follow(void *context)
{
    struct probes *probes = context;
    /* A child may be running unprobed while we wait for a CPU. attach_budget.h bounds our use. */
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});
    struct pollfd ready[] = {{probes->quit_fd, POLLIN, 0},
                             {notice_relay_fd(probes->notices), POLLIN, 0}};
    int64_t check_at_us = g_get_monotonic_time() + CHECK_US;
    while (!ready[0].revents) {
        notice_relay_consume(probes->notices, on_notice, probes);
        if (probes->state->strayed && probes->state->phase == PHASE_FILE_WIDE)
            narrow(probes);
        if (g_get_monotonic_time() >= check_at_us) {
            tidy(probes);
            check_at_us = g_get_monotonic_time() + CHECK_US;
        }
        int64_t due_us = targets_work(probes->targets);
        int64_t wait_us = MAX(MIN(due_us, check_at_us) - g_get_monotonic_time(), 0);
        ppoll(ready, G_N_ELEMENTS(ready), &(struct timespec){0, wait_us * 1000}, NULL);
    }
    return NULL;
}

static bool attach_wide(struct probes *probes, GError **error)
{
    probes->state->phase = PHASE_FILE_WIDE;
    for (guint i = 0; i < probes->files->len; i++) {
        struct probed_file *file = probes->files->pdata[i];
        bool is_machine = probes->scope == SCOPE_MACHINE;
        file->is_wide = is_machine || !probe_control_find_outsiders(probes->program, file->fd);
        struct uprobe_request request =
            probed_file_request(file, uprobe_program_of(probes->program->trigger));
        request.phase = is_machine ? PHASE_ALWAYS : PHASE_FILE_WIDE;
        if (file->is_wide && !uprobes_attach(&request, probes->wide_fds, error)) {
            g_prefix_error(error, "cannot probe %s: ", file->path);
            return false;
        }
    }
    return true;
}

static bool attach_targets(struct probes *probes, GError **error)
{
    struct program *program = probes->program;
    struct attacher attacher = {uprobe_program_of(program->trigger), probes->closer, probes->group};
    probes->targets = targets_new(probes->files, attacher);
    probes->notices = notice_relay_start(probe_control_notices_fd(program),
                                         probes->is_heap && named_uprobes_can_be_traded(),
                                         &probes->state->notices_lost, error);
    if (!probes->notices || !add_running(probes, error))
        return false;
    if (probes->command_pid)
        targets_add_command(probes->targets, probes->command_pid, probes->command_files);
    if (!targets_start(probes->targets, error))
        return false;

    if ((probes->quit_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot follow the target's processes");
    probes->thread = thread_start("probes", follow, probes, error);
    return probes->thread;
}

bool probes_attach(struct probes *probes, struct program *program, GError **error)
{
    probes->program = program;
    probes->state = probe_control_state(program);
    if (!(probes->closer = uprobe_closer_new(error)))
        return false;
    probes->prices = trap_prices_measure(program, probes->is_heap, probes->decoy_fds);
    /* Closing these would hold up the opening of named uprobes. */
    if (!probes->group)
        uprobe_closer_take(probes->closer, probes->decoy_fds);
    return probe_control_attach(program, error) && attach_wide(probes, error) &&
           (probes->scope == SCOPE_MACHINE || attach_targets(probes, error));
}

void probes_detach(struct probes *probes)
{
    if (probes->thread) {
        eventfd_write(probes->quit_fd, 1);
        g_thread_join(g_steal_pointer(&probes->thread));
    }
    if (probes->notices) {
        /* The last exits, for their CPU time. */
        notice_relay_stop(probes->notices);
        notice_relay_consume(probes->notices, on_notice, probes);
    }
    if (probes->program)
        read_cost(probes);
    if (probes->targets)
        probes->unwatched = targets_take_unwatched(probes->targets);
    probes->program = NULL;
    g_clear_pointer(&probes->notices, notice_relay_free);
    fd_clear(&probes->quit_fd);
    g_clear_pointer(&probes->targets, targets_free);
    if (probes->closer)
        uprobe_closer_take(probes->closer, probes->wide_fds);
}

const GArray *probes_unwatched(const struct probes *probes)
{
    return probes->unwatched;
}

char *probes_describe(const struct probes *probes)
{
    return probe_cost_describe(&probes->cost);
}
