#include "sampler/janitor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define FDS_IN_MESSAGE 253 /* the kernel's limit */
#define PAUSE_US 50000
#define SECOND_TRY_MS 3000
#define MAX_LAST_TRIES 6000
#define LONGEST_WAIT_MS 30000

struct janitor {
    pid_t pid;
    int socket;
};

union fd_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FDS_IN_MESSAGE * sizeof(int))];
};

/* True if some of @group are left. Other threads may have held GLib's locks at the fork. */
static bool delete_unused(int tracefs, const char *group)
{
    g_autoptr(FILE) list = fdopen(openat(tracefs, "uprobe_events", O_RDWR | O_APPEND), "r");
    char *text = NULL, *rest;
    bool has_own = false;
    if (list && flock(fileno(list), LOCK_EX) == 0 && getdelim(&text, &(size_t){0}, 0, list) > 0) {
        /* A line is "p:GROUP/NAME PATH:OFFSET", and "-:GROUP/NAME" deletes it. */
        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
            if (sscanf(line, "%*c:" JANITOR_GROUP_PREFIX "%*[0-9]_%*[0-9a-f]/site%c", &(char){0}) <
                1)
                continue;
            line[0] = '-';
            if (write(fileno(list), line, strcspn(line, " ")) < 0)
                has_own |= strncmp(line + 2, group, strlen(group)) == 0;
        }
    }
    free(text);
    return has_own;
}

/*
 * Closing holds a lock of the kernel's that other tracers wait for, as do the forks of what they
 * trace. So janitors take turns, and leave gaps.
 */
static void close_in_turn(int tracefs, int fd)
{
    autofd int list = openat(tracefs, "uprobe_events", O_RDONLY);
    flock(list, LOCK_EX);
    usleep(PAUSE_US);
    close(fd);
    fd_clear(&list);
    usleep(PAUSE_US / 10);
}

/* False once unspool has gone. */
static bool close_received(int socket, int tracefs)
{
    union fd_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, 0)) <= 0)
        return false;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    for (size_t at = 0; header && CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
        close_in_turn(tracefs, fd);
    }
    return true;
}

static G_GNUC_NORETURN void serve(int socket, int tracefs, const char *group)
{
    setsid();
    prctl(PR_SET_NAME, "probe-janitor");
    if (dup2(socket, STDIN_FILENO) < 0 || dup2(tracefs, STDOUT_FILENO) < 0 || chdir("/") < 0)
        _exit(1);
    closefrom(STDERR_FILENO);
    while (close_received(STDIN_FILENO, STDOUT_FILENO)) {
        delete_unused(STDOUT_FILENO, group);
        /* unspool's own descriptors may have been the last. */
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, SECOND_TRY_MS) == 0)
            delete_unused(STDOUT_FILENO, group);
    }
    for (int tries = 0; delete_unused(STDOUT_FILENO, group) && tries < MAX_LAST_TRIES; tries++)
        usleep(2 * PAUSE_US);
    _exit(0);
}

struct janitor *janitor_start(int tracefs, const char *group, GError **error)
{
    int sockets[2] = {-1, -1};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ?: fork();
    if (pid == 0)
        serve(sockets[1], tracefs, group);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    fd_clear(&sockets[1]);
    if (pid > 0)
        return g_memdup2(&(struct janitor){pid, sockets[0]}, sizeof(struct janitor));
    error_set_errno(error, "cannot start the process that deletes probes");
    fd_clear(&sockets[0]);
    return NULL;
}

/* When a container's first process ends, the others are killed. It leads a session, or is PID 1. */
static bool may_end_a_container(void)
{
    return getsid(0) == getpid() || getpid() == 1 || getppid() == 1;
}

static void await_hang_up(int status G_GNUC_UNUSED, void *socket)
{
    poll(&(struct pollfd){GPOINTER_TO_INT(socket), POLLIN, 0}, 1, LONGEST_WAIT_MS);
}

void janitor_dismiss(struct janitor *janitor)
{
    shutdown(janitor->socket, SHUT_WR);
    if (may_end_a_container())
        on_exit(await_hang_up, GINT_TO_POINTER(janitor->socket));
    else
        close(janitor->socket);
    g_free(janitor);
}

pid_t janitor_pid(const struct janitor *janitor)
{
    return janitor->pid;
}

void janitor_take(struct janitor *janitor, GArray *fds)
{
    for (guint first = 0; first < fds->len; first += FDS_IN_MESSAGE) {
        size_t size = MIN(fds->len - first, FDS_IN_MESSAGE) * sizeof(int);
        union fd_message control = {.bytes = {0}};
        control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &g_array_index(fds, int, first), size);
        struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = CMSG_SPACE(size)};
        /* If this fails, the slow closing is ours. */
        sendmsg(janitor->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    for (guint i = 0; i < fds->len; i++)
        close(g_array_index(fds, int, i));
    g_array_set_size(fds, 0);
}
