/*
 * A view of a file whose bytes cannot change once they have been read. It runs in workers.
 *
 * A file's owner can rewrite it while it is parsed. With a plain mapping, they could show the
 * digest a copy of libc and the builder something else, and so plant a table under libc's key.
 * A snapshot copies each part of the file when it is first touched, so that a large binary costs
 * only the parts that are used.
 */
#pragma once

#include "base/error.h"

/* @fd must stay open. There can be two views at a time. */
void *snapshot_map(int fd, size_t size, GError **error);
void snapshot_unmap_all(void);
