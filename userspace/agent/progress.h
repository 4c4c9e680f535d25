/*
 * How far one destination has got through the history, and what to send it next.
 *
 * Intervals go in order, in one or more requests each. An outage keeps them all. But a refusal or a
 * server's error may be caused by one interval's content, so that one is set aside and later ones
 * are tried. It gets a strike when it fails again although the store has taken another request in
 * between, and only strikes give samples up. While the store takes nothing, nothing is lost.
 */
#pragma once

#include "agent/history.h"
#include "agent/reply.h"

/* An interval that has been begun. */
struct parcel {
    uint64_t sequence;
    uint32_t samples_done;
    uint32_t requests_done;
    uint32_t strikes;
    /* Not saved. */
    bool set_aside;
    uint64_t accepted_then; /* the progress's count, when it last failed */
};

struct progress {
    uint64_t next_sequence; /* no interval from this one on has been begun */
    GArray *parcels;        /* oldest first */
    /* Not saved. */
    uint32_t max_samples; /* in one request */
    uint64_t accepted;    /* requests */
    uint64_t faults;      /* replies that set a parcel aside, since the last that was accepted */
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

/* Is there nothing to try but what has failed since the store last took a request? */
bool progress_is_stuck(const struct progress *progress, struct history *history);

/* Takes the reply to a request for @count of the parcel's @total samples. Says what it came to. */
enum reply_kind progress_update(struct progress *progress, struct parcel *parcel,
                                enum reply_kind reply, uint32_t count, uint32_t total);
