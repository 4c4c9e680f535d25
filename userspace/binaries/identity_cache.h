/*
 * The identities of files that have been parsed before, to be had with no worker and no reading.
 *
 * Key: the inode and its times, and the build ID of this program, whose formats the identity
 * depends on. Any write moves the change time, which no user can set. That holds only on a local
 * disk, and once the file is older than the clock's tick, so no other file has a key.
 */
#pragma once

#include "binaries/parser.h"

struct identity_cache_key {
    bool valid;
    XXH128_hash_t digest;
};

struct identity_cache_key identity_cache_key(const struct cache *cache, int fd);
bool identity_cache_find(struct cache *cache, struct identity_cache_key key,
                         struct identity *identity);
/* @key must have been taken before the file was read: a change since then gives another. */
void identity_cache_save(struct cache *cache, struct identity_cache_key key,
                         const struct identity *identity);
