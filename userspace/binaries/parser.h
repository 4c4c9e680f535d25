/*
 * The conversation with the worker that parses one ELF file.
 *
 * The worker first says what the file is, which is quick. Only what the store then lacks is built.
 */
#pragma once

#include "binaries/cache.h"
#include "binaries/file_stamp.h"
#include "binaries/saved_names.h"
#include "sandbox/worker.h"
#include "tables/context/places.h"
#include "tables/runtimes/descriptor.h"

#define MAX_BUILD_ID_BYTES 64

/* It has no padding, and files that are one binary have equal bytes. */
struct identity {
    XXH128_hash_t table_key;
    XXH128_hash_t names_key;
    uint64_t file_size;
    struct file_stamp origin; /* not the worker's to say; see binary.c */
    uint8_t in_container;     /* nor is this */
    uint8_t is_outline;       /* see binary_outline_fd(); the file was not digested */
    uint8_t has_dwarf;
    uint8_t lacks_cfi; /* a separate debug file's .debug_frame is worth looking for */
    uint32_t build_id_size;
    uint8_t build_id[MAX_BUILD_ID_BYTES];
    struct runtime_descriptor runtime;
    struct context_places context;
};

enum product {
    PRODUCT_TABLE,
    PRODUCT_NAMES,
};

/* If it @may_outline and the file suits that, the table is table_outline(), and the keys are 0. */
struct channel *parser_start(int fd, const struct cache_secret *secret, bool may_outline,
                             struct identity *identity, GError **error);
/* Updates @identity. A file with another build ID changes nothing. */
bool parser_add_debug_file(struct channel *parser, int fd, struct identity *identity,
                           GError **error);
/* Fails if the file is no longer what its identity says. */
GBytes *parser_build(struct channel *parser, enum product product, GError **error);

/* The same for PRODUCT_NAMES, which are then never all in memory. */
bool parser_stream_names(struct channel *parser, byte_sink sink, void *context, GError **error);

/* table_extend() in a worker of its own. @file_offsets holds uint32_t. The result is unchecked. */
GBytes *parser_extend(int fd, GBytes *table, const GArray *file_offsets, GError **error);
/* saved_names_build_near() in a worker of its own. @elf_vaddrs holds uint64_t. */
GBytes *parser_names_near(int fd, const GArray *elf_vaddrs, GError **error);
