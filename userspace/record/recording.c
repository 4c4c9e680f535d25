#include "record/recording.h"

#include "base/text.h"
#include "record/command.h"
#include "record/interrupt.h"
#include "record/memory_watch.h"
#include "sampler/cgroups.h"
#include "sandbox/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define EXIT_GRACE_MS 3000
#define STATUS_SIGNALLED 128

enum {
    WATCH_INTERRUPT,
    WATCH_INPUT,
    WATCH_TARGET,
};

struct recording {
    struct recording_options options;
    struct user *named_user;
    struct command *command;
    pid_t command_pid;
    char **binaries;
    bool we_ended_command;
    int ending_signal; /* the one that the command was sent to end the recording, or 0 */

    /* Readable, or for a cgroup urgent, on an end. The target lasts until all have ended. */
    GArray *ends; /* int */
    unsigned ended;

    struct sampler *sampler;
    int64_t start_us;
    double limit_seconds; /* from start_us: the delay, and then the duration */
    struct memory_watch memory;
    GError *out_of_memory;
};

static bool is_ready(int fd, int timeout_ms)
{
    struct pollfd watches[] = {{fd, POLLIN, 0}, {interrupt_fd(), POLLIN, 0}};
    return TEMP_FAILURE_RETRY(poll(watches, G_N_ELEMENTS(watches), timeout_ms)) > 0 &&
           watches[0].revents;
}

static bool watch_process(struct recording *recording, pid_t pid, GError **error)
{
    int fd = pidfd_open(pid, 0);
    if (fd < 0 && errno == ESRCH)
        return fail(error, "there is no process %d", pid);
    if (fd < 0 && (errno == EINVAL || errno == ENOENT))
        return fail(error, "%d is a thread; give the PID of its process", pid);
    if (fd < 0)
        return fail_errno(error, "cannot watch process %d", pid);
    g_array_append_val(recording->ends, fd);
    return !is_ready(fd, 0) || fail(error, "process %d has ended", pid);
}

static bool is_populated(int events)
{
    char text[128] = "";
    return pread(events, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1");
}

/* With a duration, a cgroup may empty and fill again, as when a service restarts. */
static bool watch_cgroup(struct recording *recording, GError **error)
{
    struct cgroups *cgroups = cgroups_new();
    autofd int folder = cgroups_open(cgroups, recording->options.sampler.cgroup_path, error);
    cgroups_free(cgroups);
    if (folder < 0 || recording->options.duration_seconds > 0)
        return folder >= 0;
    int events = openat(folder, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return true; /* the root, which never empties */
    g_array_append_val(recording->ends, events);
    if (!is_populated(events))
        notice("the cgroup is empty; recording until processes have entered and left it");
    return true;
}

static bool hold_command(struct recording *recording, GError **error)
{
    struct recording_options *options = &recording->options;
    if (options->user && !(recording->named_user = user_find(options->user, error)))
        return false;
    recording->command = command_hold(options->command, recording->named_user ?: user_invoking(),
                                      options->silences_command, error);
    if (!recording->command)
        return false;
    recording->command_pid = command_pid(recording->command);
    recording->binaries = command_binaries(recording->command);
    options->sampler.pids = &recording->command_pid;
    options->sampler.pid_count = 1;
    options->sampler.command_files = recording->binaries;
    return true;
}

static bool find_target(struct recording *recording, GError **error)
{
    const struct sampler_options *target = &recording->options.sampler;
    if (target->scope == SCOPE_CGROUP)
        return watch_cgroup(recording, error);
    if (target->scope == SCOPE_COMMAND && !hold_command(recording, error))
        return false;
    for (size_t i = 0; i < target->pid_count; i++)
        if (!watch_process(recording, target->pids[i], error))
            return false;
    return true;
}

struct recording *recording_open(const struct recording_options *options, GError **error)
{
    autoptr(recording) recording = g_new0(struct recording, 1);
    recording->options = *options;
    recording->ends = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(recording->ends, (GDestroyNotify)fd_clear);
    return find_target(recording, error) && workers_init(error) ? g_steal_pointer(&recording)
                                                                : NULL;
}

void recording_close(struct recording *recording)
{
    g_clear_pointer(&recording->sampler, sampler_close);
    g_clear_pointer(&recording->command, command_close);
    g_clear_pointer(&recording->named_user, user_free);
    g_clear_error(&recording->out_of_memory);
    g_strfreev(recording->binaries);
    g_array_unref(recording->ends);
    g_free(recording);
}

static bool command_ends_within(const struct recording *recording, int timeout_ms)
{
    return is_ready(g_array_index(recording->ends, int, 0), timeout_ms);
}

/* @request is the signal that we got, or 0 if the time is up. */
static void end_command(struct recording *recording, int request)
{
    bool was_told = request && interrupt_came_from_terminal();
    if (!recording->command || command_ends_within(recording, 0))
        return;
    recording->ending_signal = request ?: SIGTERM;
    if (!was_told)
        kill(recording->command_pid, recording->ending_signal);
    recording->we_ended_command = !request;
    command_ends_within(recording, EXIT_GRACE_MS);
}

static int take_request(void)
{
    int request = interrupt_signal;
    interrupt_clear();
    return request;
}

/* Lets the target run, for @limit_seconds if that is not 0. */
static bool begin_stage(struct recording *recording, double limit_seconds, GError **error)
{
    /* An empty capture must not replace an earlier one. */
    if (interrupt_signal)
        return fail(error, "interrupted before sampling began");
    bool is_held = recording->command && !recording->start_us;
    recording->start_us = g_get_monotonic_time();
    recording->limit_seconds = limit_seconds;
    return !is_held || command_release(recording->command, error);
}

static bool sit_out_delay(struct recording *recording, GError **error)
{
    if (!sampler_follow_target(recording->sampler, error) ||
        !begin_stage(recording, recording->options.delay_seconds, error))
        return false;
    while (recording_wait(recording, G_MAXINT, -1))
        ;
    if (!recording_target_ended(recording))
        return true;
    return fail(error, "the target ended after %.1f s, before --delay was over",
                recording_elapsed_seconds(recording));
}

bool recording_start(struct recording *recording, GError **error)
{
    memory_watch_init(&recording->memory);
    recording->sampler = sampler_open(&recording->options.sampler, error);
    if (!recording->sampler)
        return false;
    if (recording->binaries)
        sampler_preload(recording->sampler, recording->binaries);
    interrupt_catch();
    if ((!recording->options.delay_seconds || sit_out_delay(recording, error)) &&
        sampler_start(recording->sampler, error) &&
        begin_stage(recording, recording->options.duration_seconds, error))
        return true;
    if (recording->options.delay_seconds && recording->start_us)
        end_command(recording, take_request());
    return false;
}

struct sampler *recording_sampler(struct recording *recording)
{
    return recording->sampler;
}

double recording_elapsed_seconds(const struct recording *recording)
{
    return (double)(g_get_monotonic_time() - recording->start_us) / G_USEC_PER_SEC;
}

bool recording_target_ended(const struct recording *recording)
{
    /* The Ctrl-C that stops us stops the command too. */
    return !interrupt_signal && recording->ends->len && recording->ended == recording->ends->len;
}

/* Of the duration, rounded up. */
static int remaining_ms(const struct recording *recording)
{
    double duration = recording->limit_seconds ?: G_MAXINT;
    double left_ms = (duration - recording_elapsed_seconds(recording)) * 1000;
    return left_ms > 0 ? (int)MIN(left_ms + 1, G_MAXINT) : 0;
}

/* As poll(), but ends early if the time is up or memory is running out. */
static void poll_watching_memory(struct recording *recording, struct pollfd *watches, size_t count,
                                 int timeout_ms)
{
    do {
        int left_ms = remaining_ms(recording), step_ms = MIN(timeout_ms, MEMORY_WATCH_PERIOD_MS);
        if (!left_ms ||
            !memory_watch_check(&recording->memory, recording->sampler,
                                &recording->out_of_memory) ||
            poll(watches, count, MIN(step_ms, left_ms)) != 0)
            return;
    } while ((timeout_ms -= MEMORY_WATCH_PERIOD_MS) > 0);
}

bool recording_wait(struct recording *recording, int timeout_ms, int input_fd)
{
    bool is_cgroup = recording->options.sampler.scope == SCOPE_CGROUP;
    unsigned end_count = recording->ends->len;
    int end = end_count ? g_array_index(recording->ends, int, recording->ended) : -1;

    struct pollfd watches[] = {
        [WATCH_INTERRUPT] = {interrupt_fd(), POLLIN, 0},
        [WATCH_INPUT] = {input_fd, POLLIN, 0},
        [WATCH_TARGET] = {end, is_cgroup ? POLLPRI : POLLIN, 0},
    };
    poll_watching_memory(recording, watches, G_N_ELEMENTS(watches), timeout_ms);
    if (watches[WATCH_TARGET].revents && !(is_cgroup && is_populated(end)))
        recording->ended++;

    return !interrupt_signal && !recording_target_ended(recording) && remaining_ms(recording) &&
           !recording->out_of_memory;
}

bool recording_ran_out_of_memory(const struct recording *recording)
{
    return recording->out_of_memory;
}

void recording_stop(struct recording *recording)
{
    int request = recording->ending_signal = take_request();
    sampler_stop(recording->sampler);
    if (request || !recording->out_of_memory)
        end_command(recording, request);
}

void recording_close_sampler(struct recording *recording)
{
    g_clear_pointer(&recording->sampler, sampler_close);
}

/* A command is not ended for our lack of memory. It runs for as long as it would have. */
static void let_command_run(struct recording *recording)
{
    recording_close_sampler(recording);
    if (!recording->command || recording->ending_signal || command_ends_within(recording, 0))
        return;
    notice("the command runs on without being sampled");
    while (!interrupt_signal && remaining_ms(recording))
        if (command_ends_within(recording, remaining_ms(recording)))
            return;
    end_command(recording, take_request());
}

/* The shell would have said so, but it sees only our exit status. */
static void tell_of_death(const struct recording *recording, int status)
{
    static const char crashes[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,
                                   SIGFPE,  SIGTRAP, SIGSYS,  SIGKILL};
    int number = WTERMSIG(status);
    if (number != recording->ending_signal &&
        (!recording->options.quiet || memchr(crashes, number, sizeof(crashes))))
        notice("%s was killed by SIG%s (%s%s)", recording->options.command[0],
               sigabbrev_np(number) ?: "RT", strsignal(number),
               WCOREDUMP(status) ? ", core dumped" : "");
}

int recording_finish(struct recording *recording)
{
    if (recording->out_of_memory) {
        notice("the recording ended early: %s", recording->out_of_memory->message);
        let_command_run(recording);
    }
    if (!recording->command)
        return 0;
    if (!command_ends_within(recording, 0)) {
        notice("waiting for the command to end; Ctrl-C leaves it running");
        if (!command_ends_within(recording, -1))
            return STATUS_SIGNALLED + interrupt_signal;
    }
    int status = command_wait(recording->command);
    if (WIFSIGNALED(status))
        tell_of_death(recording, status);
    status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return recording->we_ended_command && status == STATUS_SIGNALLED + SIGTERM ? 0 : status;
}

int recording_failure_status(const GError *error, int otherwise)
{
    if (error->domain != COMMAND_ERROR)
        return otherwise;
    notice("%s", error->message);
    return error->code;
}
