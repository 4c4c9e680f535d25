/* A job for a loader's thread: reading a reported file, or inferring more of a binary's code. */
#pragma once

#include "binaries/binary.h"
#include "binaries/load_result.h"
#include "sampler/program.h"

/* Every file on the machine may be queued at once, so it keeps only what it needs of a report. */
struct file_load {
    struct program *program;
    struct file_key key;
    struct sighting seen; /* its paths are the load's */
    struct load_result result;
    bool was_noticed;
    GArray *unread; /* uint32_t: if not NULL, the job is to infer these offsets of result.binary */
};

/* The report's paths may be in BPF's order. */
struct file_load *file_load_new(struct program *program, const struct file_report *report);
/* Takes @unread. */
struct file_load *file_load_new_inference(const struct file_key *key, struct binary *binary,
                                          GArray *unread);
void file_load_free(struct file_load *load);

/* These are a pool's work. */
void file_load_attempt(struct file_load *load, struct binary_store *store);
void file_load_end(struct file_load *load, const GError *shortage);
