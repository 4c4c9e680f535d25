#include "sampler/notice_relay.h"

#include "base/thread.h"
#include "sampler/clock.h"
#include "sampler/named_uprobes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#define PIPE_BYTES (1 << 20)

struct notice_relay {
    struct ring_buffer *ring;
    bool sets_apart;
    uint32_t *lost;
    int pipe[2], quit_fd;
    GThread *thread;
};

struct relayed {
    struct target_notice notice;
    int apart_fd; /* open until the notice has been acted on; or -1 */
    uint64_t apart_ns;
};

static int pass_on(void *context, void *record, size_t size G_GNUC_UNUSED)
{
    struct notice_relay *relay = context;
    struct relayed item = {*(const struct target_notice *)record, -1, 0};
    if (relay->sets_apart && item.notice.event == TARGET_FORKED && item.notice.pid) {
        item.apart_fd = named_uprobes_set_apart((pid_t)item.notice.pid);
        item.apart_ns = (uint64_t)kernel_clock_ns();
    }
    if (write(relay->pipe[1], &item, sizeof(item)) < 0) {
        fd_clear(&item.apart_fd);
        __atomic_store_n(relay->lost, true, __ATOMIC_RELAXED);
    }
    return 0;
}

static void *listen_to_ring(void *context)
{
    struct notice_relay *relay = context;
    /* Above the thread that attaches. */
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){2});
    struct pollfd ready[] = {{relay->quit_fd, POLLIN, 0},
                             {ring_buffer__epoll_fd(relay->ring), POLLIN, 0}};
    while (!ready[0].revents) {
        poll(ready, G_N_ELEMENTS(ready), -1);
        ring_buffer__consume(relay->ring);
    }
    return NULL;
}

struct notice_relay *notice_relay_start(int ring_fd, bool sets_apart, uint32_t *lost,
                                        GError **error)
{
    struct notice_relay *relay = g_new(struct notice_relay, 1);
    *relay = (struct notice_relay){NULL, sets_apart, lost, {-1, -1}, -1, NULL};
    if (pipe2(relay->pipe, O_CLOEXEC | O_NONBLOCK) < 0 ||
        (relay->quit_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        !(relay->ring = ring_buffer__new(ring_fd, pass_on, relay, NULL))) {
        error_set_errno(error, "cannot follow the target's processes");
    } else {
        fcntl(relay->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
        relay->thread = thread_start("notices", listen_to_ring, relay, error);
    }
    if (!relay->thread)
        g_clear_pointer(&relay, notice_relay_free);
    return relay;
}

void notice_relay_stop(struct notice_relay *relay)
{
    eventfd_write(relay->quit_fd, 1);
    g_thread_join(g_steal_pointer(&relay->thread));
}

void notice_relay_free(struct notice_relay *relay)
{
    ring_buffer__free(relay->ring);
    fd_clear(&relay->pipe[0]);
    fd_clear(&relay->pipe[1]);
    fd_clear(&relay->quit_fd);
    g_free(relay);
}

int notice_relay_fd(const struct notice_relay *relay)
{
    return relay->pipe[0];
}

void notice_relay_consume(struct notice_relay *relay, notice_taker *take, void *context)
{
    for (struct relayed item; read(relay->pipe[0], &item, sizeof(item)) == sizeof(item);) {
        take(context, &item.notice, item.apart_ns);
        fd_clear(&item.apart_fd);
    }
}
