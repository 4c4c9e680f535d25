/*
 * The parts of a channel that only the sandbox uses.
 *
 * Messages travel on a stream socket. The parent has a second socket, the lifeline, to the
 * template: closing it has the worker killed, and the worker's wait status arrives on it.
 */
#pragma once

#include "base/error.h"
#include "base/shortage.h"

#include <sys/types.h>

struct channel;

/* Owns both descriptors. A worker's end has no lifeline (-1) and no time limit (0). A @rationed
 * worker that runs out of memory has met a shortage. For another, it is the input's fault. */
struct channel *channel_new(int socket, int lifeline, unsigned reply_seconds, bool rationed);

/* The first message: why no worker started, or else SHORTAGE_NONE and its folder in /proc. */
void channel_send_start(int socket, enum shortage shortage, int proc_folder);
bool channel_await_start(struct channel *channel, enum shortage *shortage, int *proc_folder,
                         GError **error);

/* Takes over the worker's @proc_folder: see worker_limits.allows_for_load. */
void channel_allow_for_load(struct channel *channel, int proc_folder);

/* Makes the other end's channel_receive() fail with @error. */
void channel_send_error(struct channel *channel, const GError *error);

#define SOCKET_MAX_FDS 2

/* sendmsg() and recvmsg() with descriptors. Those that do not arrive are left as they were. */
ssize_t socket_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count,
                    int flags);
ssize_t socket_receive(int socket, void *data, size_t size, int *fds, size_t fd_count, int flags);
