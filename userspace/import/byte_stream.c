#include "import/byte_stream.h"

#include <errno.h>
#include <unistd.h>

static size_t read_more(struct byte_stream *stream, void *into, size_t room)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(stream->fd, into, MIN(room, stream->unread_bytes)));
    if (got < 0) {
        stream->read_error = errno;
        return 0;
    }
    stream->unread_bytes -= (size_t)got;
    return (size_t)got;
}

static size_t inflate_more(struct byte_stream *stream, void *into, size_t room)
{
    ZSTD_outBuffer out = {into, room, 0};
    ZSTD_inBuffer *in = &stream->compressed;
    if (stream->allowance < 0)
        return 0;
    do
        stream->corrupt =
            stream->corrupt || ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, in));
    while (out.pos == 0 && in->pos < in->size && !stream->corrupt);
    stream->allowance -= (int64_t)out.pos;
    return out.pos;
}

struct span byte_stream_peek(struct byte_stream *stream, size_t size)
{
    size = MIN(size, WINDOW_BYTES);
    if (stream->end - stream->start < size) {
        stream->end -= stream->start;
        memmove(stream->window, stream->window + stream->start, stream->end);
        stream->start = 0;
        for (size_t got = 1; got > 0 && stream->end < size; stream->end += got)
            got = (stream->zstd ? inflate_more : read_more)(stream, stream->window + stream->end,
                                                            WINDOW_BYTES - stream->end);
    }
    return (struct span){stream->window + stream->start, MIN(size, stream->end - stream->start)};
}

bool byte_stream_skip(struct byte_stream *stream, uint64_t size)
{
    while (size > 0) {
        size_t step = byte_stream_peek(stream, size).size;
        if (step == 0)
            return false;
        stream->start += step;
        size -= step;
    }
    return true;
}
