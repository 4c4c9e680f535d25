/*
 * Bytes that are read once, in order, through a small window: a file, a pipe, or what a zstd
 * stream inflates to.
 */
#pragma once

#include "base/error.h"
#include "tables/cursor.h"

#include <zstd.h>

/* Several times the largest record, and small enough to stay in the processor's cache. */
#define WINDOW_BYTES (256 << 10)

/* Set `fd` and `unread_bytes`, or `zstd`, `compressed` and `allowance`; the rest starts as zero. */
struct byte_stream {
    int fd;
    uint64_t unread_bytes; /* stop after reading this many more */
    int read_error;        /* an errno */

    ZSTD_DStream *zstd;
    ZSTD_inBuffer compressed; /* what has arrived so far */
    bool corrupt;
    int64_t allowance; /* less what it has inflated; nothing more comes once that is negative */

    size_t start;
    size_t end;
    uint8_t window[WINDOW_BYTES];
};

/* The next @size bytes, or fewer if that is all there is for now. Valid until the next peek. */
struct span byte_stream_peek(struct byte_stream *stream, size_t size);
/* False if the stream ends first. */
bool byte_stream_skip(struct byte_stream *stream, uint64_t size);
