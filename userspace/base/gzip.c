#include "base/gzip.h"

#include <glib.h>
#include <isa-l/igzip_lib.h>

struct deflater {
    struct isal_zstream state;
    uint8_t level_buffer[ISAL_DEF_LVL2_DEFAULT];
    char stream_buffer[64 << 10];
    gzip_sink sink;
    void *context;
};

static ssize_t deflate_bytes(void *cookie, const char *bytes, size_t size)
{
    struct deflater *deflater = cookie;
    struct isal_zstream *state = &deflater->state;
    for (size_t left = size;
         state->end_of_stream ? state->internal_state.state != ZSTATE_END : left > 0;) {
        uint8_t out[32 << 10];
        uint32_t offered = (uint32_t)MIN(left, INT32_MAX);
        state->next_in = (uint8_t *)bytes + (size - left);
        state->avail_in = offered;
        state->next_out = out;
        state->avail_out = sizeof(out);
        isal_deflate(state);
        left -= offered - state->avail_in;
        deflater->sink(out, sizeof(out) - state->avail_out, deflater->context);
    }
    return (ssize_t)size;
}

static int finish(void *cookie)
{
    g_autofree struct deflater *deflater = cookie;
    deflater->state.end_of_stream = 1;
    return (int)deflate_bytes(deflater, "", 0);
}

FILE *gzip_open(gzip_sink sink, void *context)
{
    struct deflater *deflater = g_new0(struct deflater, 1);
    deflater->sink = sink;
    deflater->context = context;
    isal_deflate_init(&deflater->state);
    deflater->state.gzip_flag = IGZIP_GZIP;
    deflater->state.level = 2;
    deflater->state.level_buf = deflater->level_buffer;
    deflater->state.level_buf_size = sizeof(deflater->level_buffer);
    FILE *stream = fopencookie(deflater, "w",
                               (cookie_io_functions_t){.write = deflate_bytes, .close = finish});
    if (!stream)
        g_error("out of memory");
    setvbuf(stream, deflater->stream_buffer, _IOFBF, sizeof(deflater->stream_buffer));
    return stream;
}
