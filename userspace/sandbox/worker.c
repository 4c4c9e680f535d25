#include "sandbox/worker.h"

#include "sandbox/channel.h"
#include "sandbox/template.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define TEMPLATE_EXIT_WAIT_MS 1000

static int control = -1;
static pid_t template_pid;
static pid_t owner_pid;

/* Leaves no zombie, and lets time(1) count what the workers used. */
static void end_template(void)
{
    if (getpid() != owner_pid)
        return;
    shutdown(control, SHUT_WR);
    if (poll(&(struct pollfd){.fd = control, .events = POLLIN}, 1, TEMPLATE_EXIT_WAIT_MS) > 0)
        waitpid(template_pid, NULL, 0);
}

static bool open_pair(int type, int *ours, int *theirs, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket for a worker");
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

bool workers_init(GError **error)
{
    if (control >= 0)
        return true;
    autofd int ours = -1;
    autofd int theirs = -1;
    if (!open_pair(SOCK_SEQPACKET, &ours, &theirs, error))
        return false;
    template_pid = fork();
    if (template_pid < 0)
        return fail_errno(error, "cannot start the workers' template");
    if (template_pid == 0)
        template_main(theirs);

    control = g_steal_fd(&ours);
    owner_pid = getpid();
    atexit(end_template);
    return true;
}

int workers_poll_fd(void)
{
    return control;
}

struct channel *worker_start(worker_main run, const struct worker_limits *limits, GError **error)
{
    autofd int socket = -1;
    autofd int worker_socket = -1;
    autofd int lifeline = -1;
    autofd int template_lifeline = -1;
    if (!open_pair(SOCK_STREAM, &socket, &worker_socket, error) ||
        !open_pair(SOCK_SEQPACKET, &lifeline, &template_lifeline, error))
        return NULL;

    struct template_request request = {run, *limits};
    if (socket_send(control, &request, sizeof(request), (int[]){worker_socket, template_lifeline},
                    2, 0) < 0) {
        error_set_errno(error, "cannot reach the workers' template process");
        return NULL;
    }
    return channel_new(g_steal_fd(&socket), g_steal_fd(&lifeline), limits->reply_seconds);
}
