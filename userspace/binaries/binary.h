/*
 * A binary: one distinct ELF file, with its unwind table and its saved function names.
 *
 * Its identity is its build ID plus digests of what the table and the names were read from, so all
 * copies of a file share those, and one owner's copies are one binary. It is immutable but for
 * growing_table.h, is reference-counted, outlives its file, and holds no descriptor. The store
 * finds or makes binaries, through the disk cache and the workers.
 */
#pragma once

#include "binaries/locate.h"
#include "binaries/store.h"

#include <stdint.h>
#include <sys/types.h>

#define VDSO_PATH "[vdso]"

struct context_places;     /* tables/context/places.h */
struct runtime_descriptor; /* tables/runtimes/descriptor.h */
struct table;              /* tables/table.h */

/*
 * These block and are thread-safe; equal files loaded at once are built once. While a binary has
 * a reference, every file with its identity gives that pointer. An error starts with the path.
 */
struct binary *binary_load_fd(struct binary_store *store, int fd, const char *path, GError **error);
/*
 * The same, but a large file that is not in the cache is only outlined: its rules and its names are
 * read when they are asked for, through growing_table.h. So the file must stay where it is.
 */
struct binary *binary_outline_fd(struct binary_store *store, int fd, const char *path,
                                 GError **error);
/* The running kernel's 64-bit vDSO, from our own mapping of it. */
struct binary *binary_load_vdso(struct binary_store *store, GError **error);

/*
 * Finds the file, even after its process has gone, and has @accept check it before and after
 * parsing. Fails with UNSPOOL_ERROR_GONE or UNSPOOL_ERROR_NOT_ELF where those are the cause.
 */
struct binary *binary_load_seen(struct binary_store *store, const struct sighting *seen,
                                file_accept accept, void *context, GError **error);

const char *binary_path(const struct binary *binary);     /* of the first copy met */
const char *binary_build_id(const struct binary *binary); /* in hex; "" if it has none */
uid_t binary_owner(const struct binary *binary);
/* Validated, and as first built. Binaries that differ only in their names give the same pointer. */
const struct table *binary_table(const struct binary *binary);
/* NULL unless it is a language runtime. Only the kind has been checked. */
const struct runtime_descriptor *binary_runtime(const struct binary *binary);
/* NULL unless it tells where its processes keep their context. Unchecked. */
const struct context_places *binary_context(const struct binary *binary);
/* Gives back the memory that reading the table and the names took, until they are next read. */
void binary_release_pages(const struct binary *binary);
/* As binaries/saved_names.h built them, and untrusted. NULL if they could not be read. */
GBytes *binary_names(const struct binary *binary);
/* The same in a memfd, for a worker. */
int binary_open_names(const struct binary *binary, GError **error);

/* Reopens a copy of the file, unchanged since it was loaded, or returns -1. May block. */
int binary_open_file(struct binary *binary);
/* Opens the regular file at @path in the container that the binary ran in, or returns -1. */
int binary_open_beside(struct binary *binary, const char *path);
