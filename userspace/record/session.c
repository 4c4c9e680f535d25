#include "record/session.h"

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

struct session {
    struct session_options options;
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
    struct memory_watch memory;
    GError *out_of_memory;
};

static bool is_ready(int fd, int timeout_ms)
{
    struct pollfd watches[] = {{fd, POLLIN, 0}, {interrupt_fd(), POLLIN, 0}};
    return TEMP_FAILURE_RETRY(poll(watches, G_N_ELEMENTS(watches), timeout_ms)) > 0 &&
           watches[0].revents;
}

static bool watch_process(struct session *session, pid_t pid, GError **error)
{
    int fd = pidfd_open(pid, 0);
    if (fd < 0 && errno == ESRCH)
        return fail(error, "there is no process %d", pid);
    if (fd < 0 && (errno == EINVAL || errno == ENOENT))
        return fail(error, "%d is a thread; give the PID of its process", pid);
    if (fd < 0)
        return fail_errno(error, "cannot watch process %d", pid);
    g_array_append_val(session->ends, fd);
    return !is_ready(fd, 0) || fail(error, "process %d has ended", pid);
}

static bool is_populated(int events)
{
    char text[128] = "";
    return pread(events, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1");
}

/* With a duration, a cgroup may empty and fill again, as when a service restarts. */
static bool watch_cgroup(struct session *session, GError **error)
{
    struct cgroups *cgroups = cgroups_new();
    autofd int folder = cgroups_open(cgroups, session->options.sampler.cgroup_path, error);
    cgroups_free(cgroups);
    if (folder < 0 || session->options.duration_seconds > 0)
        return folder >= 0;
    int events = openat(folder, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return true; /* the root, which never empties */
    g_array_append_val(session->ends, events);
    if (!is_populated(events))
        notice("the cgroup is empty; recording until processes have entered and left it");
    return true;
}

static bool hold_command(struct session *session, GError **error)
{
    struct session_options *options = &session->options;
    if (options->user && !(session->named_user = user_find(options->user, error)))
        return false;
    session->command = command_hold(options->command, session->named_user ?: user_invoking(),
                                    options->silences_command, error);
    if (!session->command)
        return false;
    session->command_pid = command_pid(session->command);
    session->binaries = command_binaries(session->command);
    options->sampler.pids = &session->command_pid;
    options->sampler.pid_count = 1;
    return true;
}

static bool find_target(struct session *session, GError **error)
{
    const struct sampler_options *target = &session->options.sampler;
    if (target->scope == SCOPE_CGROUP)
        return watch_cgroup(session, error);
    if (target->scope == SCOPE_COMMAND && !hold_command(session, error))
        return false;
    for (size_t i = 0; i < target->pid_count; i++)
        if (!watch_process(session, target->pids[i], error))
            return false;
    return true;
}

struct session *session_open(const struct session_options *options, GError **error)
{
    autoptr(session) session = g_new0(struct session, 1);
    session->options = *options;
    session->ends = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(session->ends, (GDestroyNotify)fd_clear);
    return find_target(session, error) && workers_init(error) ? g_steal_pointer(&session) : NULL;
}

void session_close(struct session *session)
{
    g_clear_pointer(&session->sampler, sampler_close);
    g_clear_pointer(&session->command, command_close);
    g_clear_pointer(&session->named_user, user_free);
    g_clear_error(&session->out_of_memory);
    g_strfreev(session->binaries);
    g_array_unref(session->ends);
    g_free(session);
}

bool session_start(struct session *session, GError **error)
{
    memory_watch_init(&session->memory);
    session->sampler = sampler_open(&session->options.sampler, error);
    if (!session->sampler)
        return false;
    if (session->binaries)
        sampler_preload(session->sampler, session->binaries);
    interrupt_catch();
    if (!sampler_start(session->sampler, error))
        return false;
    /* An empty capture must not replace an earlier one. */
    if (interrupt_signal)
        return fail(error, "interrupted before sampling began");
    session->start_us = g_get_monotonic_time();
    return !session->command || command_release(session->command, error);
}

struct sampler *session_sampler(struct session *session)
{
    return session->sampler;
}

double session_elapsed_seconds(const struct session *session)
{
    return (double)(g_get_monotonic_time() - session->start_us) / G_USEC_PER_SEC;
}

bool session_target_ended(const struct session *session)
{
    /* The Ctrl-C that stops us stops the command too. */
    return !interrupt_signal && session->ends->len && session->ended == session->ends->len;
}

/* Of the duration, rounded up. */
static int remaining_ms(const struct session *session)
{
    double duration = session->options.duration_seconds ?: G_MAXINT;
    double left_ms = (duration - session_elapsed_seconds(session)) * 1000;
    return left_ms > 0 ? (int)MIN(left_ms + 1, G_MAXINT) : 0;
}

/* As poll(), but ends early if the time is up or memory is running out. */
static void poll_watching_memory(struct session *session, struct pollfd *watches, size_t count,
                                 int timeout_ms)
{
    do {
        int left_ms = remaining_ms(session), step_ms = MIN(timeout_ms, MEMORY_WATCH_PERIOD_MS);
        if (!left_ms ||
            !memory_watch_check(&session->memory, session->sampler, &session->out_of_memory) ||
            poll(watches, count, MIN(step_ms, left_ms)) != 0)
            return;
    } while ((timeout_ms -= MEMORY_WATCH_PERIOD_MS) > 0);
}

bool session_wait(struct session *session, int timeout_ms, int input_fd)
{
    bool is_cgroup = session->options.sampler.scope == SCOPE_CGROUP;
    unsigned end_count = session->ends->len;
    int end = end_count ? g_array_index(session->ends, int, session->ended) : -1;

    struct pollfd watches[] = {
        [WATCH_INTERRUPT] = {interrupt_fd(), POLLIN, 0},
        [WATCH_INPUT] = {input_fd, POLLIN, 0},
        [WATCH_TARGET] = {end, is_cgroup ? POLLPRI : POLLIN, 0},
    };
    poll_watching_memory(session, watches, G_N_ELEMENTS(watches), timeout_ms);
    if (watches[WATCH_TARGET].revents && !(is_cgroup && is_populated(end)))
        session->ended++;

    return !interrupt_signal && !session_target_ended(session) && remaining_ms(session) &&
           !session->out_of_memory;
}

bool session_ran_out_of_memory(const struct session *session)
{
    return session->out_of_memory;
}

static bool command_ends_within(const struct session *session, int timeout_ms)
{
    return is_ready(g_array_index(session->ends, int, 0), timeout_ms);
}

/* @request is the signal that we got, or 0 if the time is up. */
static void end_command(struct session *session, int request)
{
    bool was_told = request && interrupt_came_from_terminal();
    if (!session->command || command_ends_within(session, 0))
        return;
    session->ending_signal = request ?: SIGTERM;
    if (!was_told)
        kill(session->command_pid, session->ending_signal);
    session->we_ended_command = !request;
    command_ends_within(session, EXIT_GRACE_MS);
}

static int take_request(void)
{
    int request = interrupt_signal;
    interrupt_clear();
    return request;
}

void session_stop(struct session *session)
{
    int request = session->ending_signal = take_request();
    sampler_stop(session->sampler);
    if (request || !session->out_of_memory)
        end_command(session, request);
}

void session_close_sampler(struct session *session)
{
    g_clear_pointer(&session->sampler, sampler_close);
}

/* A command is not ended for our lack of memory. It runs for as long as it would have. */
static void let_command_run(struct session *session)
{
    session_close_sampler(session);
    if (!session->command || session->ending_signal || command_ends_within(session, 0))
        return;
    notice("the command runs on without being sampled");
    while (!interrupt_signal && remaining_ms(session))
        if (command_ends_within(session, remaining_ms(session)))
            return;
    end_command(session, take_request());
}

/* The shell would have said so, but it sees only our exit status. */
static void tell_of_death(const struct session *session, int status)
{
    static const char crashes[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,
                                   SIGFPE,  SIGTRAP, SIGSYS,  SIGKILL};
    int number = WTERMSIG(status);
    if (number != session->ending_signal &&
        (!session->options.quiet || memchr(crashes, number, sizeof(crashes))))
        notice("%s was killed by SIG%s (%s%s)", session->options.command[0],
               sigabbrev_np(number) ?: "RT", strsignal(number),
               WCOREDUMP(status) ? ", core dumped" : "");
}

int session_finish(struct session *session)
{
    if (session->out_of_memory) {
        notice("the recording ended early: %s", session->out_of_memory->message);
        let_command_run(session);
    }
    if (!session->command)
        return 0;
    if (!command_ends_within(session, 0)) {
        notice("waiting for the command to end; Ctrl-C leaves it running");
        if (!command_ends_within(session, -1))
            return STATUS_SIGNALLED + interrupt_signal;
    }
    int status = command_wait(session->command);
    if (WIFSIGNALED(status))
        tell_of_death(session, status);
    status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return session->we_ended_command && status == STATUS_SIGNALLED + SIGTERM ? 0 : status;
}

int session_failure_status(const GError *error, int otherwise)
{
    if (error->domain != COMMAND_ERROR)
        return otherwise;
    notice("%s", error->message);
    return error->code;
}
