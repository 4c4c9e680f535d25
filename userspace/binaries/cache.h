/*
 * The disk cache: a private folder of things that were slow to derive from binaries.
 *
 * Key: a 128-bit digest of everything that an entry was made from, and a kind, which is the file's
 * suffix. Digests are keyed with a secret kept in the folder, so nobody can craft a file that
 * collides with another's. Nothing invalidates an entry: changed input gives another key.
 * Bound: the least recently used entries go once the folder passes its size limit.
 *
 * Entries appear by rename, so threads and other instances may share the folder. One that is
 * missing, full, read-only or open to another user's writes costs only time: nothing here fails.
 */
#pragma once

#include "base/scope.h"

#include <stdbool.h>
#include <xxhash.h>

struct cache;
struct cache_writer;

/* @folder NULL means /var/cache/unspool for root, and the XDG cache folder for others. */
struct cache *cache_open(const char *folder);
void cache_close(struct cache *cache);
AUTOPTR_DEFINE(cache, cache_close)

/* For XXH3_128bits_reset_withSecret() and XXH3_128bits_withSecret(). */
struct cache_secret {
    unsigned char bytes[192];
};
const struct cache_secret *cache_secret(const struct cache *cache);

/*
 * Blocks: bytes behind a versioned, checksummed header. cache_trim.c lists the kinds.
 */

/* Mapped and 64-byte aligned, or NULL. A damaged, foreign or older entry is removed. */
GBytes *cache_load(struct cache *cache, XXH128_hash_t key, const char *kind);
/* The same bytes, mapped from the new entry; NULL if the disk did not take them. */
GBytes *cache_save(struct cache *cache, XXH128_hash_t key, const char *kind, GBytes *bytes);
/* cache_save() in pieces, with the writer as @context. NULL if the disk takes no new files. */
struct cache_writer *cache_writer_new(struct cache *cache);
void cache_writer_add(const void *bytes, size_t size, void *context);
GBytes *cache_writer_save(struct cache_writer *writer, XXH128_hash_t key, const char *kind);
void cache_writer_free(struct cache_writer *writer);
AUTOPTR_DEFINE(cache_writer, cache_writer_free)
/* Gives back the memory of a block that one of those returned, until it is next read. */
void cache_release_pages(GBytes *block);

/*
 * Files: entries too large to hold in memory. Their layout and its checks are the caller's.
 */

/* Read-only, or -1. */
int cache_open_file(struct cache *cache, XXH128_hash_t key, const char *kind);

/* A folder in the cache for @owner to manage, or -1 with errno set. Eviction leaves it alone. */
int cache_open_folder(struct cache *cache, const char *name, uid_t owner);

/* An empty file with no name, or -1 unless the disk has ample room for @size bytes. */
int cache_open_scratch(struct cache *cache, uint64_t size);

struct cache_draft;

/* An empty file to read and write. It is in memory if @cache is NULL or takes no new files. */
struct cache_draft *cache_draft_new(struct cache *cache);
int cache_draft_fd(const struct cache_draft *draft);
/* How much it may take of the disk: half of the free space. 0 if it is in memory. */
uint64_t cache_draft_room(const struct cache_draft *draft);
/* Makes it the entry, without a sync: it may not survive a crash. Its descriptor stays usable. */
void cache_draft_publish(struct cache_draft *draft, XXH128_hash_t key, const char *kind);
void cache_draft_free(struct cache_draft *draft);
AUTOPTR_DEFINE(cache_draft, cache_draft_free)
