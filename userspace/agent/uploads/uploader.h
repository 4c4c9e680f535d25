/*
 * An uploader: a thread that works through the history for one destination.
 *
 * The history is its queue, and its progress is saved after each request, so every sample is
 * delivered at least once. It shares nothing with sampling. Uploaders take turns with large
 * intervals, which each must hold in memory; a slow server delays each of the others' by a
 * quarter of an interval at most.
 */
#pragma once

#include "agent/history/history.h"
#include "agent/settings/config.h"

struct uploader;

/* All three must outlive it. */
struct uploader *uploader_start(const struct destination *destination, const struct config *config,
                                struct history *history);
/* The history has grown. */
void uploader_wake(struct uploader *uploader);
/* Asks it to end once it has nothing to send, meets a failure, or @grace_ms have passed. */
void uploader_finish(struct uploader *uploader, int64_t grace_ms);
/* After uploader_finish(). Waits for the end. */
void uploader_close(struct uploader *uploader);

struct upload_totals {
    uint64_t backlog;  /* intervals */
    uint64_t expired;  /* intervals */
    uint64_t accepted; /* requests, as are the next two */
    uint64_t rejected;
    uint64_t failed;
    uint64_t sent_bytes;
};
struct upload_totals uploader_totals(struct uploader *uploader);
