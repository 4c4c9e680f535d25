/*
 * The keeper: the thread that answers misses. It loads the files that the kernel side reports,
 * keeps their tables in the arenas, and finishes deferred samples.
 *
 * All that can block is here or on its loaders, so draining the rings never waits. Stack bytes
 * live only in its memory, which is bounded, and are wiped when their sample is finished.
 */
#pragma once

#include "sampler/program.h"
#include "stacks/collector.h"

struct binary_store;
struct keeper;

/* Takes a finished sample. Called on the keeper's thread, or on keeper_defer()'s. */
typedef void (*sample_sink)(const struct sample_record *sample, bool deferred, void *context);

struct keeper *keeper_start(struct program *program, struct binary_store *store, sample_sink sink,
                            void *context, GError **error);
void keeper_free(struct keeper *keeper);

/* These copy their record, and never block. */
void keeper_report(struct keeper *keeper, const struct file_report *report);
void keeper_defer(struct keeper *keeper, const struct deferred_record *record, size_t size);

enum keeper_goal {
    KEEPER_HAS_ROOM,     /* for many more deferred samples */
    KEEPER_FILES_LOADED, /* nothing that was handed over is left to do */
    KEEPER_SAMPLES_DONE,
};
/* Waits for @goal, or until the time is up. */
void keeper_wait(struct keeper *keeper, enum keeper_goal goal, int64_t timeout_us);
/* Ends preloading, and the deferred samples that still wait, with the frames that they have. */
void keeper_flush(struct keeper *keeper);

/* For struct name_sources, with the keeper as @context. */
struct code_source keeper_describe(uint32_t binary_id, void *context);
uint64_t keeper_held_bytes(struct keeper *keeper);
uint64_t keeper_table_bytes(const struct keeper *keeper);
