/* A channel: one end of a conversation with a worker. One thread uses it at a time. */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <stdint.h>

struct channel;

void channel_close(struct channel *channel);
AUTOPTR_DEFINE(channel, channel_close)

/* Sends @size bytes, and a copy of @fd unless it is -1. */
bool channel_send(struct channel *channel, const void *data, size_t size, int fd, GError **error);

/*
 * The next message, aligned as by malloc, and its descriptor or -1 in @fd (which may be NULL). A
 * crash, a time-out and a message over @max_size are errors that say so.
 */
GBytes *channel_receive(struct channel *channel, size_t max_size, int *fd, GError **error);

/* For poll(): readable when channel_receive() has a message, or the other end has gone. */
int channel_poll_fd(const struct channel *channel);
