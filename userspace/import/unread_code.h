/*
 * The addresses that imported stacks have reached, and that their tables have no rules for yet.
 *
 * Extending a table takes a worker and some milliseconds however little it adds, so they are
 * gathered from many samples, and read together.
 */
#pragma once

#include "binaries/binary_ids.h"

struct unread_code;

struct unread_code *unread_code_new(void);
void unread_code_free(struct unread_code *unread);

/* Past a bound for each binary they are ignored, and must be asked for again. */
void unread_code_want(struct unread_code *unread, struct binary_entry *code,
                      const uint32_t *file_offsets, size_t count);
/* Extends the entries' tables, several at once. */
void unread_code_read(struct unread_code *unread);
