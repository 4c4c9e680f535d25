/*
 * The unprivileged worker that makes one destination's requests.
 *
 * For each request it is handed an interval's descriptor, and which samples to send. It decides
 * nothing: it reports what the server said, and can be replaced between any two requests.
 */
#pragma once

#include "agent/uploads/payload.h"
#include "agent/uploads/reply.h"
#include "sandbox/worker.h"

struct receipt {
    enum reply_kind reply;
    int status;
    uint32_t sample_count; /* in the request */
    uint32_t sample_total; /* in the interval */
    uint64_t sent_bytes;
    int64_t retry_after_ms;
    char reason[240]; /* unless accepted */
};

struct channel *upload_worker_start(GError **error);

/* Asks for samples of the interval in @capture to be sent. */
bool upload_worker_dispatch(struct channel *worker, const struct destination *destination,
                            const struct payload_request *request, int capture, GError **error);
/* Call it when the channel is readable. What it gives has been validated. */
bool upload_worker_receipt(struct channel *worker, struct receipt *receipt, GError **error);
