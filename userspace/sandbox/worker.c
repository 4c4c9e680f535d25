#include "sandbox/worker.h"

#include "base/memory.h"
#include "base/thread.h"
#include "sandbox/channel_setup.h"
#include "sandbox/template.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define TEMPLATE_EXIT_WAIT_MS 1000
/* A loader, its worker, and the thread and the child that open a file for it. */
#define TASKS_FOR_A_FILE 4
/* Two workers' sockets, the file, its debug file, the cache, and the folders on the way. */
#define DESCRIPTORS_FOR_A_FILE 16

static _Atomic uint64_t each_worker_bytes, lone_worker_bytes;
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
    if (template_pid < 0 && errno == EAGAIN)
        return fail(error, "%s", shortage_text(SHORTAGE_TASKS));
    if (template_pid < 0)
        return fail_errno(error, "cannot start the workers' template");
    if (template_pid == 0)
        template_main(theirs);

    control = g_steal_fd(&ours);
    owner_pid = getpid();
    atexit(end_template);
    workers_ration_memory(memory_room_bytes() / 8, UINT64_MAX);
    return workers_check_room(error);
}

bool workers_check_descriptors(GError **error)
{
    int copies[DESCRIPTORS_FOR_A_FILE];
    size_t count = 0;
    while (count < G_N_ELEMENTS(copies) &&
           (copies[count] = fcntl(control, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(copies[i]);
    return count == G_N_ELEMENTS(copies) || fail(error, "%s", shortage_text(SHORTAGE_DESCRIPTORS));
}

bool workers_check_room(GError **error)
{
    return workers_check_descriptors(error) && threads_check_room(TASKS_FOR_A_FILE, error);
}

void workers_ration_memory(uint64_t each_bytes, uint64_t lone_bytes)
{
    each_worker_bytes = each_bytes;
    lone_worker_bytes = lone_bytes;
}

uint64_t worker_memory_ration(void)
{
    if (shortage_is_first_attempt())
        return each_worker_bytes;
    uint64_t free_bytes = memory_room_bytes() / 4 * 3;
    return MIN(free_bytes, lone_worker_bytes);
}

int workers_poll_fd(void)
{
    return control;
}

static struct channel *request_worker(const struct template_request *request, GError **error)
{
    autofd int socket = -1;
    autofd int worker_socket = -1;
    autofd int lifeline = -1;
    autofd int template_lifeline = -1;
    if (!open_pair(SOCK_STREAM, &socket, &worker_socket, error) ||
        !open_pair(SOCK_SEQPACKET, &lifeline, &template_lifeline, error))
        return NULL;

    if (socket_send(control, request, sizeof(*request), (int[]){worker_socket, template_lifeline},
                    2, 0) < 0) {
        error_set_errno(error, "cannot reach the workers' template process");
        return NULL;
    }
    return channel_new(g_steal_fd(&socket), g_steal_fd(&lifeline), request->limits.reply_seconds,
                       request->rationed);
}

/* If memory runs out all the same, the kernel should kill a worker, not us or what we sample. */
static void offer_to_oom_killer(int proc_folder)
{
    autofd int score = openat(proc_folder, "oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0)
        dprintf(score, "1000");
}

struct channel *worker_start(worker_main run, const struct worker_limits *limits, GError **error)
{
    struct template_request request = {run, *limits, .rationed = false};
    uint64_t ration =
        limits->network || !limits->memory_bytes ? UINT64_MAX : worker_memory_ration();
    if (ration < limits->memory_bytes) {
        request.rationed = true;
        request.limits.memory_bytes = MAX(ration, 1); /* 0 would be no limit */
    }

    for (unsigned tries = 0;;) {
        autoptr(channel) worker = request_worker(&request, error);
        autofd int proc_folder = -1;
        enum shortage shortage;
        if (!worker || !channel_await_start(worker, &shortage, &proc_folder, error))
            return NULL;
        if (!shortage) {
            offer_to_oom_killer(proc_folder);
            if (limits->allows_for_load)
                channel_allow_for_load(worker, g_steal_fd(&proc_folder));
            return g_steal_pointer(&worker);
        }
        if (shortage != SHORTAGE_TASKS || !shortage_await_task(&tries)) {
            shortage_note(shortage);
            error_set(error, UNSPOOL_ERROR_FAILED, "%s", shortage_text(shortage));
            return NULL;
        }
    }
}
