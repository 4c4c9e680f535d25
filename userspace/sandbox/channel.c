#include "sandbox/channel.h"

#include "sandbox/channel_setup.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MAX_ERROR_BYTES 1024
#define STATUS_WAIT_MS 2000

struct channel {
    int socket;
    int lifeline;
    int proc_folder; /* the worker's, or -1 */
    unsigned reply_seconds;
    bool rationed;
    /* After a partial message, the stream cannot be read again. */
    bool broken;
};

enum message_kind {
    MESSAGE_DATA,
    MESSAGE_ERROR,
    MESSAGE_OUT_OF_MEMORY, /* an error too */
};

struct message_header {
    uint64_t size;
    uint32_t kind;
    int32_t error_code; /* enum unspool_error */
};

union fd_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(SOCKET_MAX_FDS * sizeof(int))];
};

ssize_t socket_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count,
                    int flags)
{
    union fd_buffer control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
}

ssize_t socket_receive(int socket, void *data, size_t size, int *fds, size_t fd_count, int flags)
{
    union fd_buffer control = {.bytes = {0}};
    /* With no room for more, the kernel closes any further descriptors that were sent. */
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(fd_count * sizeof(int))};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    if (got > 0 && fd_count > 0 && CMSG_FIRSTHDR(&message))
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    else if (got > 0 && fd_count > 0 && (message.msg_flags & MSG_CTRUNC))
        shortage_note(SHORTAGE_DESCRIPTORS);
    return got;
}

struct channel *channel_new(int socket, int lifeline, unsigned reply_seconds, bool rationed)
{
    struct channel *channel = g_new(struct channel, 1);
    *channel = (struct channel){socket, lifeline, -1, reply_seconds, rationed, false};
    return channel;
}

void channel_close(struct channel *channel)
{
    fd_clear(&channel->socket);
    fd_clear(&channel->lifeline);
    fd_clear(&channel->proc_folder);
    g_free(channel);
}

void channel_allow_for_load(struct channel *channel, int proc_folder)
{
    channel->proc_folder = proc_folder;
}

int channel_poll_fd(const struct channel *channel)
{
    return channel->socket;
}

static int64_t deadline_us(const struct channel *channel)
{
    return g_get_monotonic_time() + (int64_t)channel->reply_seconds * G_USEC_PER_SEC;
}

/* Is the worker late only because the machine, or our cgroup, has too little CPU time for it? */
static bool is_starved(const struct channel *channel)
{
    autofd int fd = openat(channel->proc_folder, "stat", O_RDONLY | O_CLOEXEC);
    char text[512] = "";
    const char *name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    if (!name_end)
        return false;
    enum {
        STATE = 1,
        USER_TICKS = 12,
        SYSTEM_TICKS,
        FIELDS
    };
    g_auto(GStrv) fields = g_strsplit(name_end, " ", FIELDS + 1);
    return g_strv_length(fields) > FIELDS && *fields[STATE] == 'R' &&
           strtol(fields[USER_TICKS], NULL, 10) + strtol(fields[SYSTEM_TICKS], NULL, 10) <
               channel->reply_seconds * sysconf(_SC_CLK_TCK);
}

static bool wait_until(struct channel *channel, short event, int64_t end_us, GError **error)
{
    for (;;) {
        int64_t left_ms = CLAMP((end_us - g_get_monotonic_time()) / 1000, 0, INT_MAX);
        struct pollfd ready = {.fd = channel->socket, .events = event};
        int count = poll(&ready, 1, channel->reply_seconds ? (int)left_ms : -1);
        if (count > 0)
            return true;
        if (count == 0 && is_starved(channel))
            end_us = g_get_monotonic_time() + G_USEC_PER_SEC;
        else if (count == 0)
            return fail(error, "the worker did not answer in %u s", channel->reply_seconds);
        else if (errno != EINTR)
            return fail_errno(error, "cannot wait for the worker");
    }
}

/* Always false. */
static bool explain_hangup(struct channel *channel, GError **error)
{
    if (channel->lifeline < 0)
        return fail(error, "the parent closed the channel");

    int status;
    struct pollfd ready = {.fd = channel->lifeline, .events = POLLIN};
    TEMP_FAILURE_RETRY(poll(&ready, 1, STATUS_WAIT_MS));
    if (recv(channel->lifeline, &status, sizeof(status), MSG_PEEK | MSG_DONTWAIT) != sizeof(status))
        return fail(error, "the worker's template process was killed");
    /* The first is the OOM killer's doing. The second is how a worker ends that cannot map a page.
     */
    if (WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : channel->rationed)
        shortage_note(SHORTAGE_MEMORY);
    if (WIFSIGNALED(status))
        return fail(error, "the worker died of signal %d (%s)", WTERMSIG(status),
                    g_strsignal(WTERMSIG(status)));
    return fail(error, "the worker ended without an answer (status %d)", WEXITSTATUS(status));
}

static bool send_all(struct channel *channel, const void *data, size_t size, int fd, int64_t end_us,
                     GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = socket_send(channel->socket, (const char *)data + done, size - done, &fd,
                                   fd >= 0 && done == 0, MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN)
            return fail_errno(error, "cannot send a message");
        else if (!wait_until(channel, POLLOUT, end_us, error))
            return false;
    }
    return true;
}

static bool receive_all(struct channel *channel, void *data, size_t size, int *fd, int64_t end_us,
                        GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = socket_receive(channel->socket, (char *)data + done, size - done, fd,
                                     fd && *fd < 0, MSG_DONTWAIT);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EAGAIN)
            return explain_hangup(channel, error);
        else if (!wait_until(channel, POLLIN, end_us, error))
            return false;
    }
    return true;
}

static bool send_message(struct channel *channel, const struct message_header *header,
                         const void *data, int fd, GError **error)
{
    int64_t end_us = deadline_us(channel);
    return send_all(channel, header, sizeof(*header), fd, end_us, error) &&
           send_all(channel, data, header->size, -1, end_us, error);
}

void channel_send_start(int socket, enum shortage shortage, int proc_folder)
{
    socket_send(socket, &shortage, sizeof(shortage), &proc_folder, proc_folder >= 0, 0);
}

bool channel_await_start(struct channel *channel, enum shortage *shortage, int *proc_folder,
                         GError **error)
{
    return receive_all(channel, shortage, sizeof(*shortage), proc_folder, deadline_us(channel),
                       error);
}

/* A worker that has gone may have said why before it went. */
static void explain_refusal(struct channel *channel, GError **error)
{
    GBytes *unread;
    while ((unread = channel_receive(channel, MAX_ERROR_BYTES, NULL, error)))
        g_bytes_unref(unread);
}

/* In a worker. Libraries take a failed allocation for bad input, and carry on with less. */
static bool ran_out_of_ration(const struct channel *channel)
{
    return channel->lifeline < 0 && channel->rationed && errno == ENOMEM;
}

bool channel_send(struct channel *channel, const void *data, size_t size, int fd, GError **error)
{
    if (ran_out_of_ration(channel))
        return fail_errno(error, "the worker's answer may be incomplete");
    g_autoptr(GError) cause = NULL;
    if (send_message(channel, &(struct message_header){.size = size}, data, fd, &cause))
        return true;
    if (g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_PIPE))
        explain_refusal(channel, error);
    else
        g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

void channel_send_error(struct channel *channel, const GError *error)
{
    struct message_header header = {
        .size = strnlen(error->message, MAX_ERROR_BYTES),
        .kind = ran_out_of_ration(channel) ? MESSAGE_OUT_OF_MEMORY : MESSAGE_ERROR,
        .error_code = error->domain == UNSPOOL_ERROR ? error->code : UNSPOOL_ERROR_FAILED,
    };
    send_message(channel, &header, error->message, -1, NULL);
}

GBytes *channel_receive(struct channel *channel, size_t max_size, int *fd, GError **error)
{
    if (fd)
        *fd = -1;
    if (channel->broken) {
        error_set(error, UNSPOOL_ERROR_FAILED, "the worker has already failed");
        return NULL;
    }
    channel->broken = true;

    int64_t end_us = deadline_us(channel);
    autofd int attached = -1;
    struct message_header header;
    if (!receive_all(channel, &header, sizeof(header), &attached, end_us, error))
        return NULL;
    size_t limit = header.kind == MESSAGE_DATA ? MIN(max_size, G_MAXSSIZE) : MAX_ERROR_BYTES;
    g_autofree char *data = header.size <= limit ? g_try_malloc(header.size + 1) : NULL;
    if (!data) {
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "a message of %" G_GUINT64_FORMAT " bytes is too large (the limit is %zu)",
                  header.size, limit);
        return NULL;
    }
    if (!receive_all(channel, data, header.size, NULL, end_us, error))
        return NULL;
    data[header.size] = '\0';
    if (header.kind == MESSAGE_OUT_OF_MEMORY && channel->rationed)
        shortage_note(SHORTAGE_MEMORY);
    if (header.kind != MESSAGE_DATA) {
        error_set(error, (enum unspool_error)header.error_code, "%s", data);
        return NULL;
    }

    channel->broken = false;
    if (fd)
        *fd = g_steal_fd(&attached);
    return g_bytes_new_take(g_steal_pointer(&data), header.size);
}
