/*
 * The miss handler: the thread that loads the files that the kernel side reports, keeps their
 * tables in the arenas, and finishes deferred samples, which it hands on to the live profile.
 *
 * All that can block is here or on its loaders, so draining the rings never waits. Stack bytes
 * live only in its memory, which is bounded, and are wiped when their sample is finished.
 */
#pragma once

#include "sampler/live_profile.h"
#include "sampler/program.h"

struct binary_ids;
struct binary_store;
struct miss_handler;

/* Its thread is the only one that may change @ids. */
struct miss_handler *miss_handler_start(struct program *program, struct binary_store *store,
                                        struct binary_ids *ids, struct live_profile *live,
                                        GError **error);
void miss_handler_free(struct miss_handler *handler);

/* These copy their record, and never block. */
void miss_handler_report(struct miss_handler *handler, const struct file_report *report);
/* Has a file that was reported read now, as if a sample needed it. */
void miss_handler_need(struct miss_handler *handler, const struct file_key *key);
void miss_handler_defer(struct miss_handler *handler, const struct deferred_record *record,
                        size_t size);

enum miss_handler_goal {
    MISSES_HAVE_ROOM,    /* for many more deferred samples */
    MISSES_FILES_LOADED, /* nothing that was handed over is left to do */
    MISSES_SAMPLES_DONE,
};
/* Waits for @goal, or until the time is up. */
void miss_handler_wait(struct miss_handler *handler, enum miss_handler_goal goal,
                       int64_t timeout_us);
/* Ends preloading, and the deferred samples that still wait, with the frames that they have. */
void miss_handler_flush(struct miss_handler *handler);

uint64_t miss_handler_held_bytes(struct miss_handler *handler);
uint64_t miss_handler_table_bytes(const struct miss_handler *handler);
