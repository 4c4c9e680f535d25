/*
 * How far one destination has got through the history, and what to send it next.
 *
 * Intervals go in order, in one or more requests each. An outage keeps them all. But a refusal or a
 * server's error may be caused by one interval's content, so that one is set aside and later ones
 * are tried. It gets a strike when it fails again although the store has taken another request in
 * between, and only strikes give samples up. While the store takes nothing, nothing is lost.
 */
#pragma once

#include "agent/history/history.h"
#include "agent/uploads/reply.h"

/* An interval that has been begun. */
struct queue_entry {
    uint64_t sequence;
    uint32_t samples_done;
    uint32_t requests_done;
    uint32_t strikes;
    /* Not saved. */
    bool set_aside;
    uint64_t accepted_then; /* the queue's count, when it last failed */
};

struct upload_queue {
    uint64_t next_sequence; /* no interval from this one on has been begun */
    GArray *entries;        /* oldest first */
    /* Not saved. */
    uint32_t max_samples; /* in one request */
    uint64_t accepted;    /* requests */
    uint64_t faults;      /* replies that set an entry aside, since the last that was accepted */
};

/* From the text that was saved. Given NULL or nonsense, starts at @first_sequence and is false. */
bool upload_queue_init(struct upload_queue *queue, const char *text, uint64_t first_sequence);
void upload_queue_clear(struct upload_queue *queue);
char *upload_queue_format(const struct upload_queue *queue);

/*
 * What to send now, or NULL; valid until the next call. Adds to @expired the intervals that left
 * the history unsent.
 */
struct queue_entry *upload_queue_next(struct upload_queue *queue, struct history *history,
                                      struct interval *interval, uint64_t *expired);

/* Is there nothing to try but what has failed since the store last took a request? */
bool upload_queue_is_stuck(const struct upload_queue *queue, struct history *history);

/* Takes the reply to a request for @count of the entry's @total samples. Says what it came to. */
enum reply_kind upload_queue_update(struct upload_queue *queue, struct queue_entry *entry,
                                    enum reply_kind reply, uint32_t count, uint32_t total);
