/*
 * A block of a page's data: bytes that are gzipped, and put in a <script> element as base64.
 *
 * Names are JSON. Numbers, of which there can be millions, are varints. A block is encoded as it is
 * written, so it is never all in memory, and the page inflates it only once it is needed.
 */
#pragma once

#include "profile/wire.h"

#include <json.h>
#include <stdio.h>

struct block {
    FILE *page, *content;
    int state, saved; /* base64's */
};

/* Returns the stream to write the content to. A page has one block open at a time. */
FILE *block_open(struct block *block, FILE *page, const char *id);
void block_close(struct block *block);
/* A whole block. Frees @json. */
void block_write_json(FILE *page, const char *id, json_object *json);

/* A JSON string, and an array of them. */
json_object *json_printable(const char *untrusted);
json_object *json_list(const GPtrArray *untrusted);

static inline void pack(FILE *stream, uint64_t number)
{
    uint8_t bytes[WIRE_MAX_VARINT_BYTES], *end = wire_put_varint(bytes, number);
    for (const uint8_t *at = bytes; at < end; at++)
        putc_unlocked(*at, stream);
}

/* Its eight bytes, the lowest first, so that nothing is rounded. */
static inline void pack_double(FILE *stream, double number)
{
    fwrite_unlocked(&number, sizeof(number), 1, stream);
}
