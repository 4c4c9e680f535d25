#include "profile/wire.h"

#include <isa-l/igzip_lib.h>
#include <string.h>

#define MAX_FIELD_BYTES (4 << 20)
#define INFLATE_STEP (256 << 10)
/* Deflate can reach 1,032 to 1. A timeline of one very deep stack stays under 300 to 1. */
#define MAX_RATIO 500
#define RATIO_FREE_BYTES (64 << 20)

static bool visit_whole_fields(struct wire *wire, wire_visitor visit, void *context, GError **error)
{
    struct wire_field field;
    for (const uint8_t *start = wire->at; wire_next(wire, &field); start = wire->at)
        if (!visit(&field, (struct wire){start, wire->at}, context, error))
            return false;
    return true;
}

struct inflater {
    struct inflate_state state;
    struct wire input;
    bool finished;
};

/* Returns the number of bytes inflated, up to INFLATE_STEP, or -1. */
static ssize_t inflate_step(struct inflater *inflater, uint8_t *out, GError **error)
{
    struct inflate_state *state = &inflater->state;
    struct wire *input = &inflater->input;
    state->crc_flag = ISAL_GZIP;
    state->next_in = (uint8_t *)input->at;
    state->avail_in = (uint32_t)MIN(input->end - input->at, INT32_MAX);
    state->next_out = out;
    state->avail_out = INFLATE_STEP;
    int status = isal_inflate(state);
    bool stuck = state->next_in == input->at && state->avail_out == INFLATE_STEP;
    ssize_t produced = INFLATE_STEP - state->avail_out;
    input->at = state->next_in;

    if (status < 0 || (stuck && state->block_state != ISAL_BLOCK_FINISH)) {
        error_set(error, UNSPOOL_ERROR_FAILED, "the file is %s",
                  status < 0 ? "damaged: its gzip data is invalid" : "cut short");
        return -1;
    }
    if (state->block_state == ISAL_BLOCK_FINISH) {
        /* A gzip file is any number of members. */
        inflater->finished = input->at == input->end;
        isal_inflate_reset(state);
    }
    return produced;
}

static bool scan_gzip(struct wire input, wire_visitor visit, void *context, GError **error)
{
    g_autofree struct inflater *inflater = g_new0(struct inflater, 1);
    isal_inflate_init(&inflater->state);
    inflater->input = input;
    g_autofree uint8_t *window = g_malloc(MAX_FIELD_BYTES + INFLATE_STEP);
    size_t pending = 0, inflated = 0;

    while (!inflater->finished) {
        ssize_t produced = inflate_step(inflater, window + pending, error);
        if (produced < 0)
            return false;
        inflated += (size_t)produced;
        if (inflated > RATIO_FREE_BYTES + MAX_RATIO * (size_t)(inflater->input.at - input.at))
            return fail(error, "the file inflates to more than %d times its size", MAX_RATIO);

        struct wire wire = {window, window + pending + produced};
        if (!visit_whole_fields(&wire, visit, context, error))
            return false;
        pending = (size_t)(wire.end - wire.at);
        if (pending > MAX_FIELD_BYTES)
            return fail(error, "not a capture or pprof file, or one with an entry over %d MiB",
                        MAX_FIELD_BYTES >> 20);
        if (wire.at != window)
            memmove(window, wire.at, pending);
    }
    return !pending || wire_malformed(error);
}

bool wire_scan(const uint8_t *bytes, size_t size, wire_visitor visit, void *context, GError **error)
{
    struct wire wire = {bytes, bytes + size};
    if (size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b)
        return scan_gzip(wire, visit, context, error);
    return visit_whole_fields(&wire, visit, context, error) &&
           (wire.at == wire.end || wire_malformed(error));
}
