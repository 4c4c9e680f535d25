/*
 * How far one destination has got through the history, and what to send it next.
 *
 * Intervals go in order, in one or more requests each. An outage keeps them all. But a server that
 * keeps failing with an error of its own may be failing on one interval's content, so then a later
 * one is tried; an interval is given up only if it goes on failing while others get through.
 */
#pragma once

#include "agent/destination.h"
#include "agent/history.h"

enum reply_kind {
    REPLY_ACCEPTED,
    REPLY_REJECTED,     /* these samples will never be taken */
    REPLY_TOO_LARGE,    /* fewer may be */
    REPLY_SERVER_ERROR, /* perhaps caused by these samples */
    REPLY_UNAVAILABLE,  /* the network, the server's load, or our credentials */
};

/* What an HTTP status means to a client of these stores. 0 stands for no complete answer. */
enum reply_kind reply_classify(enum store_kind store, int status, const char *body);

/* An interval that has been begun. */
struct parcel {
    uint64_t sequence;
    uint32_t samples_done;
    uint32_t requests_done;
    uint32_t strikes;
};

struct progress {
    uint64_t next_sequence; /* no interval from this one on has been begun */
    GArray *parcels;        /* oldest first */
    /* Not saved. */
    uint32_t max_samples;   /* in one request */
    unsigned server_errors; /* since a request was last settled */
    bool last_accepted;
};

/* From progress_format()'s text. Given NULL or nonsense, starts at @first_sequence and is false. */
bool progress_init(struct progress *progress, const char *text, uint64_t first_sequence);
void progress_clear(struct progress *progress);
char *progress_format(const struct progress *progress);

/*
 * What to send now, or NULL; valid until the next call. Adds to @expired the intervals that left
 * the history unsent.
 */
struct parcel *progress_next(struct progress *progress, struct history *history,
                             struct interval *interval, uint64_t *expired);

/* Takes the reply to a request for @count of the parcel's @total samples. Says what it came to. */
enum reply_kind progress_update(struct progress *progress, struct parcel *parcel,
                                enum reply_kind reply, uint32_t count, uint32_t total);
