/*
 * The history: the state folder (interval.h) as its one writer holds it.
 *
 * An interval's age is the time recorded after it, never a difference of dates, so no jump of the
 * clock can expire it. Old intervals go only once a new one is safely written, so a full disk
 * deletes nothing. One thread writes; any thread may look.
 */
#pragma once

#include "agent/history/interval.h"
#include "profile/profile.h"

struct history;

struct retention {
    int64_t age_ms;
    uint64_t bytes;
};

/* Creates the folder, locks it against other agents, and clears up after a crash. */
struct history *history_open(const char *state_dir, GError **error);
void history_close(struct history *history);
AUTOPTR_DEFINE(history, history_close)

const char *history_folder(const struct history *history);

/* Keeps a profile that is not yet named, in case we are killed while naming it. */
void history_save_draft(struct history *history, const struct profile *profile);
/* The draft that an earlier agent left, or NULL. Save it before anything else. */
struct profile *history_recover_draft(struct history *history);

/*
 * Adds an interval in place of the draft, and expires old ones. After a failure the latest few
 * wait in memory, and the next call writes them first.
 */
bool history_save(struct history *history, const struct profile *profile,
                  const struct retention *retention, GError **error);

/* The oldest interval whose sequence number is at least @sequence. */
bool history_find(struct history *history, uint64_t sequence, struct interval *found);
uint64_t history_count_from(struct history *history, uint64_t sequence);
/* The sequence number at which the last @span_ms begin. With 0, the next one to be used. */
uint64_t history_rewind(struct history *history, int64_t span_ms);

struct history_totals {
    uint64_t intervals;
    uint64_t bytes;
    uint64_t saved;
    uint64_t write_failures;
    uint64_t dropped; /* they could not be written, nor wait any longer */
};
struct history_totals history_totals(struct history *history);
