#include "sandbox/template.h"

#include "base/self.h"
#include "sandbox/channel_setup.h"
#include "sandbox/confine.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define KEPT_FD 3
#define REAP_WAIT_MS 200

enum {
    WATCH_CONTROL,
    WATCH_CHILDREN,
    WATCH_FIRST_WORKER,
};

/* Two arrays in step. A worker's entry is its lifeline, or -1 once it has been killed. */
struct nursery {
    GArray *watches; /* struct pollfd */
    GArray *pids;    /* pid_t */
    GError *unconfined;
};

static struct pollfd *watch(const struct nursery *nursery, unsigned i)
{
    return &g_array_index(nursery->watches, struct pollfd, i);
}

static void add_watch(struct nursery *nursery, int fd, pid_t pid)
{
    g_array_append_vals(nursery->watches, &(struct pollfd){.fd = fd, .events = POLLIN}, 1);
    g_array_append_val(nursery->pids, pid);
}

static void keep_only(int fd)
{
    if (dup2(fd, KEPT_FD) < 0)
        _exit(1);
    int last = MAX(KEPT_FD, self_facts()->library_folder);
    for (int other = KEPT_FD + 1; other < last; other++)
        close(other);
    closefrom(last + 1);
}

/* GLib ends a process that cannot allocate through here. */
static void report_fatal(G_GNUC_UNUSED const char *domain, GLogLevelFlags level,
                         const char *message, void *parent)
{
    if (!(level & G_LOG_FLAG_FATAL))
        return;
    char text[256];
    snprintf(text, sizeof(text), "the worker gave up: %s", message);
    if (strstr(message, "failed to allocate"))
        errno = ENOMEM;
    channel_send_error(parent, &(GError){.message = text});
    _exit(1);
}

static G_GNUC_NORETURN void run_worker(const struct template_request *request, int socket,
                                       pid_t template_pid, GError *error)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != template_pid)
        _exit(1);
    prctl(PR_SET_NAME, request->limits.network ? "unspool-network" : "unspool-worker");
    keep_only(socket);
    int proc_folder = open("/proc/self", O_PATH | O_DIRECTORY);
    channel_send_start(KEPT_FD, SHORTAGE_NONE, proc_folder);
    fd_clear(&proc_folder);
    struct channel *parent = channel_new(KEPT_FD, -1, 0, request->rationed);
    g_log_set_default_handler(report_fatal, parent);
    errno = 0; /* the channel looks for ENOMEM */

    bool done = !error && confine_worker(&request->limits, &error) && request->run(parent, &error);
    if (!done && error)
        channel_send_error(parent, error);
    _exit(!done);
}

/* False once the parent has gone. */
static bool serve_request(struct nursery *nursery)
{
    struct template_request request;
    int fds[2] = {-1, -1};
    if (socket_receive(KEPT_FD, &request, sizeof(request), fds, 2, 0) != sizeof(request))
        return false;

    pid_t self = getpid();
    pid_t pid = fds[1] >= 0 ? fork() : -1;
    if (pid == 0)
        run_worker(&request, fds[0], self, nursery->unconfined);
    if (pid > 0)
        add_watch(nursery, g_steal_fd(&fds[1]), pid);
    else if (fds[1] < 0)
        channel_send_start(fds[0], SHORTAGE_DESCRIPTORS, -1);
    else
        channel_send_start(fds[0], shortage_of_errno(errno) ?: SHORTAGE_TASKS, -1);
    fd_clear(&fds[0]);
    fd_clear(&fds[1]);
    return true;
}

static void kill_worker(struct nursery *nursery, unsigned i)
{
    kill(g_array_index(nursery->pids, pid_t, i), SIGKILL);
    fd_clear(&watch(nursery, i)->fd);
}

static void reap_workers(struct nursery *nursery)
{
    struct signalfd_siginfo drained;
    while (read(watch(nursery, WATCH_CHILDREN)->fd, &drained, sizeof(drained)) > 0)
        continue;

    for (unsigned i = nursery->pids->len; i-- > WATCH_FIRST_WORKER;) {
        int status;
        if (waitpid(g_array_index(nursery->pids, pid_t, i), &status, WNOHANG) <= 0)
            continue;
        autofd int lifeline = watch(nursery, i)->fd;
        if (lifeline >= 0)
            socket_send(lifeline, &status, sizeof(status), NULL, 0, 0);
        g_array_remove_index_fast(nursery->watches, i);
        g_array_remove_index_fast(nursery->pids, i);
    }
}

static void serve(struct nursery *nursery)
{
    while (TEMP_FAILURE_RETRY(poll(watch(nursery, 0), nursery->watches->len, -1)) > 0) {
        for (unsigned i = WATCH_FIRST_WORKER; i < nursery->watches->len; i++)
            if (watch(nursery, i)->revents)
                kill_worker(nursery, i);
        if (watch(nursery, WATCH_CHILDREN)->revents)
            reap_workers(nursery);
        if (watch(nursery, WATCH_CONTROL)->revents && !serve_request(nursery))
            return;
    }
}

/* A worker that is stuck in a hung file system is left to init. */
static void end_workers(struct nursery *nursery)
{
    for (unsigned i = WATCH_FIRST_WORKER; i < nursery->watches->len; i++)
        kill_worker(nursery, i);
    while (nursery->pids->len > WATCH_FIRST_WORKER &&
           poll(watch(nursery, WATCH_CHILDREN), 1, REAP_WAIT_MS) > 0)
        reap_workers(nursery);
}

void template_main(int control)
{
    prctl(PR_SET_NAME, "unspool-sandbox");
    keep_only(control);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < KEPT_FD; fd++)
        if (dup2(null, fd) < 0)
            close(fd);

    struct nursery nursery = {.watches = g_array_new(false, false, sizeof(struct pollfd)),
                              .pids = g_array_new(false, false, sizeof(pid_t))};
    /* If this fails, each worker reports why instead of running. */
    confine_template(&nursery.unconfined);
    /* Or each worker would tidy, and so copy, the pages that compiling the filter freed. */
    malloc_trim(0);

    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child_ended, NULL);
    add_watch(&nursery, KEPT_FD, 0);
    add_watch(&nursery, signalfd(-1, &child_ended, SFD_NONBLOCK), 0);
    serve(&nursery);
    end_workers(&nursery);
    _exit(0);
}
