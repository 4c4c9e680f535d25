/*
 * The inside of the binary store: the binaries and tables that have a reference, by identity.
 *
 * Bound: nothing is kept without a reference. Each binary keeps its store alive.
 */
#pragma once

#include "binaries/binary.h"
#include "binaries/parser.h"

/* A table or a set of names: mapped from the cache if that was possible, else on the heap. */
struct block {
    GBytes *bytes;
    bool mapped;
};

struct shared_table {
    XXH128_hash_t key;
    unsigned binaries;
    struct block block;
    const struct table *table;
};

struct binary {
    struct identity identity;
    struct binary_store *store;
    unsigned references; /* under the store's lock */
    struct shared_table *table;
    struct block names;
    char *path;
    char *build_id;
    struct known_paths *known_paths;
    const char *_Atomic vdso; /* our own mapping, if that is this binary's file */
    _Atomic bool has_hung;    /* see binary_reader.h */
};

struct cache *store_cache(const struct binary_store *store);
char *identity_build_id(const struct identity *identity);

/* The binary that has @identity: from memory, from the cache, or else built by @parser if
 * there is one. */
struct binary *store_get(struct binary_store *store, const struct identity *identity,
                         struct channel *parser, const char *path, GError **error);
