/*
 * One run of the symbolizer: what the binaries of a profile share. Each part is made when it is
 * first needed, so that a run with no debug files costs next to nothing.
 */
#pragma once

#include "sandbox/worker.h"
#include "symbols/options.h"

struct symbol_run {
    const struct symbolize_options *options;
    struct cache *cache;
    GArray *catalog;            /* see catalog.h */
    struct channel *identifier; /* while the catalog is made */
    struct channel *downloader;
    bool downloads_failed;
    bool heap_is_full;

    /* For the line of progress. */
    char *subject;
    const char *activity;
    uint32_t percent;
    int64_t next_draw_us;
    bool drawn;
};

struct symbol_run *symbol_run_new(const struct symbolize_options *options);
void symbol_run_free(struct symbol_run *run);
AUTOPTR_DEFINE(symbol_run, symbol_run_free)

struct cache *run_cache(struct symbol_run *run);
uint64_t run_memory_bytes(const struct symbol_run *run);
bool run_is_cancelled(const struct symbol_run *run);
void run_erase_progress(struct symbol_run *run);

/* How long a worker's job may still take. */
struct patience {
    int64_t left_us;
    bool until_cancelled;
};

/* channel_receive(), drawing the progress while it waits, and charging the wait to @patience. */
GBytes *run_receive(struct symbol_run *run, struct channel *worker, size_t max_size, int *fd,
                    struct patience *patience, GError **error);

/*
 * Setbacks are remembered for the life of the process, so that an agent neither repeats a notice
 * nor retries what ran out of time. Key: any text, or NULL for the message itself. Bound: 16,384
 * digests, then all are forgotten. What follows a shortage is no setback, and is ignored.
 */
void run_report_setback(struct symbol_run *run, const char *key, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Without a notice. Returns whether it is new. */
bool setback_remember(const char *key);
bool setback_is_known(const char *key);
