/*
 * A reader of a few bytes at a time from a binary's file, long after the binary was loaded.
 *
 * Its file system may have hung since. So a read that might block is left to a worker, with a
 * deadline, and a binary that has missed one is never read again. One thread uses a reader at a
 * time. It keeps its file open.
 */
#pragma once

#include "binaries/binary.h"

struct binary_reader;

struct binary_reader *binary_reader_open(struct binary *binary);
void binary_reader_close(struct binary_reader *reader);

/* The eight bytes at @file_offset; those past the end of the file are 0. */
bool binary_reader_word(struct binary_reader *reader, uint64_t file_offset, uint64_t *word);
