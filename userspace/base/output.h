/*
 * A file that appears whole or not at all.
 *
 * Opening proves that the destination is writable, so do it before the work. Until
 * output_commit(), an earlier file of that name is untouched, and a crash leaves nothing behind.
 * "-" is standard output; a device or FIFO is written in place. Under sudo the file is created
 * with the invoking user's permissions, and belongs to that user.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <sys/types.h>

struct output;

struct output *output_open(const char *path, mode_t mode, GError **error);
FILE *output_stream(struct output *output);
/* Flushes, syncs and renames. Reports any earlier write error on the stream. */
bool output_commit(struct output *output, GError **error);
void output_close(struct output *output);
AUTOPTR_DEFINE(output, output_close)

/* Would one replace the other, or be mixed into it, whatever paths led to them? */
bool outputs_collide(const struct output *a, const struct output *b);
/* Would writing to @path replace the file @input? */
bool output_would_replace(const char *path, const char *input);
