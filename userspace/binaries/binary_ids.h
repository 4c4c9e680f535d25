/*
 * The registry of binaries: what the binary ID in a frame stands for. The sampler and `import` each
 * fill one, and the namers read it.
 *
 * IDs rise and are not used again until all 8 million have been, so a stale one means nothing,
 * never something else. One thread changes a registry; any may call binary_ids_describe().
 */
#pragma once

#include "binaries/binary.h"
#include "tables/frame.h"

#define MAX_BINARY_IDS (KERNEL_BINARY_ID - 1)

/* What a recording says of a binary that is not here, by which its frames can be named later. */
struct absent_binary {
    char *build_id;       /* NULL if that is not known */
    uint64_t file_offset; /* of the mapping of its code */
    uint64_t size;
};

/* A binary, or the path of a file that could not be read. */
struct binary_entry {
    uint32_t id;
    struct binary *binary; /* or NULL: then addresses stay file offsets */
    GBytes *table;         /* the binary's, as walks use it; for the thread that makes changes */
    char *path;
    struct absent_binary absent;
    unsigned file_count;      /* the files that lead here */
    _Atomic uint64_t used_at; /* by the registry's clock */
};

struct binary_ids;

/*
 * No two IDs in use are equal modulo @slot_count, which therefore bounds their number. @clock
 * counts tenths of a second, and may be NULL if no entry is ever released.
 */
struct binary_ids *binary_ids_new(uint32_t slot_count, const uint64_t *clock);
void binary_ids_free(struct binary_ids *ids);
AUTOPTR_DEFINE(binary_ids, binary_ids_free)

/* For one more file: the entry of @binary, or without one a new entry. NULL if no slot is free. */
struct binary_entry *binary_ids_add(struct binary_ids *ids, struct binary *binary,
                                    const char *path);
/* Takes up the newest table, after binary_infer(). Pointers into the last one may then be stale. */
void binary_entry_update_table(struct binary_entry *entry);
bool binary_ids_are_full(const struct binary_ids *ids);
/*
 * For one file fewer. True if that was the last. The ID then still describes the entry for a while,
 * since samples that hold it may be on their way.
 */
bool binary_ids_release(struct binary_ids *ids, struct binary_entry *entry);
/* Frees the entries that were released long enough ago. */
void binary_ids_collect(struct binary_ids *ids);

/*
 * For a cache that is keyed by ID, and keeps @generation, from 0. True if IDs may have been used
 * again since it last asked, so that it must be cleared. Ask before a new ID can reach the cache.
 */
bool binary_ids_were_reused(const struct binary_ids *ids, unsigned *generation);

/* Never NULL: a stale ID is "[unknown]". Describing an entry keeps it for some seconds more. */
const struct binary_entry *binary_ids_describe(struct binary_ids *ids, uint32_t binary_id);

/* The size of all the entries' tables. */
uint64_t binary_ids_table_bytes(const struct binary_ids *ids);
