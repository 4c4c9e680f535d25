/* The inside of a binary, for this folder only. */
#pragma once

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
