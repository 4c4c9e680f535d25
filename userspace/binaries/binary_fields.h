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

/* See growing_table.h. */
struct growth {
    GMutex lock;     /* to read @newest, unless @changing is held */
    GMutex changing; /* for the rest */
    GBytes *newest;
    bool is_unsaved;
    int64_t next_save_us;
};

struct binary {
    struct identity identity;
    struct binary_store *store;
    unsigned references; /* under the store's lock */
    struct shared_table *table;
    struct growth *growth; /* NULL unless the table has unread code */
    struct block names;
    char *path;
    char *build_id;
    struct known_paths *known_paths;
    const char *_Atomic vdso; /* our own mapping, if that is this binary's file */
    _Atomic bool has_hung;    /* see binary_reader.h */
};

/* Takes @table. */
void growth_replace(struct growth *growth, GBytes *table);
/* Puts the newest table in the cache, unless it is there. */
void growth_save(struct binary *binary);
