/*
 * The binary store: the binaries and tables that have a reference, by identity.
 *
 * Bound: nothing is kept without a reference. Each binary keeps its store alive.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <stdint.h>

struct binary;
struct binary_store;

/* @cache_dir NULL means the default. An unusable cache costs only time, so this cannot fail. */
struct binary_store *binary_store_open(const char *cache_dir);
void binary_store_close(struct binary_store *store);
AUTOPTR_DEFINE(binary_store, binary_store_close)

struct binary_store_totals {
    uint64_t tables_built;
    uint64_t tables_from_cache;
    uint64_t table_build_us; /* wall time to build, check and save those that were built */
};
struct binary_store_totals binary_store_totals(struct binary_store *store);

struct binary *binary_ref(struct binary *binary);
void binary_unref(struct binary *binary);
AUTOPTR_DEFINE(binary, binary_unref)

/* The rest is for binary.c's loads. */
struct channel;
struct identity;

struct cache *store_cache(const struct binary_store *store);
char *identity_build_id(const struct identity *identity);

/* The binary that has @identity: from memory, from the cache, or else built by @parser if
 * there is one. */
struct binary *store_get(struct binary_store *store, const struct identity *identity,
                         struct channel *parser, const char *path, GError **error);
