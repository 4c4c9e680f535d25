/*
 * Files: userspace's side of the `files` map, from a file key to its entry in the registry.
 *
 * Each reported file is found and parsed once, off the calling thread: as soon as a sample needs
 * it, or before that if loaders are idle. Without limits.preloads, only large files are loaded
 * early. Their number is bounded: the least recently used are forgotten, and reported again if they
 * are met again. One thread calls these functions.
 */
#pragma once

#include "binaries/binary_ids.h"
#include "binaries/file_stamp.h"
#include "sampler/arenas.h"
#include "sampler/file_load.h"

struct file {
    struct file_key key;
    struct file_entry entry;
    struct binary_entry *code; /* NULL while pending, and for generated code */
    GQueue waiting;            /* the owner's: deferred samples that need this file */
    /* The last process seen to map it while it was pending. It may outlive the reporter. */
    uint32_t other_pid;
    uint64_t other_start, other_end;
    GList parked; /* its data is the load, while that has yet to be started */
    unsigned tries;
    uint64_t retry_at; /* shared_state.clock; not 0 only while it is parked after a shortage */
    uint64_t added_at;
    GArray *unread; /* uint32_t: from files_want_rules() until files_start_inferring() */
    bool is_inferring;
};

/* Samples would pile up while one loads, so it starts at once. */
static inline bool file_is_large(const struct file *file)
{
    return file->key.size >= LARGE_BINARY_BYTES;
}

struct files;

/* Called on a loader's thread. It must get @load to files_finish(), on the owner's. */
typedef void (*file_loaded)(struct file_load *load, void *context);

/* It uses @store and @ids for as long as it lives. */
struct files *files_new(struct program *program, struct binary_store *store, struct binary_ids *ids,
                        file_loaded loaded, void *context);
/* Waits for the loads under way. */
void files_free(struct files *files);

bool files_add_vdso(struct files *files, GError **error);
/* Makes the file pending, unless it is known. Its paths may be in BPF's order. */
void files_report(struct files *files, const struct file_report *report);
/* Returns the file, which is still pending if it is being, or will be, tried again. */
struct file *files_finish(struct files *files, struct file_load *load);
unsigned files_loading(const struct files *files);
/* From now on, loads only the files that samples need. */
void files_stop_preloading(struct files *files);

struct file *files_find(const struct files *files, const struct file_key *key);
/* A sample needed the file: loads it, or puts its table in the kernel. */
void files_need(struct files *files, struct file *file);
/* A sample needs this unread code of the file. While a job is under way, it must ask again later.
 */
void files_want_rules(struct files *files, struct file *file, const uint32_t *file_offsets,
                      size_t count);
/* Starts a job for each such file, which ends like a load. Call it before any file is forgotten. */
void files_start_inferring(struct files *files);
/* Call now and then. */
void files_forget_unused(struct files *files);

uint64_t files_table_bytes(const struct files *files);
