/*
 * Splitting protobuf messages into fields, without allocating.
 *
 * protobuf-c unpacks a message whole, at some 700 bytes for each sample. Samples are nearly all of
 * a long timeline, so they alone are read through this cursor, one at a time as the file inflates,
 * and written without it too.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <stdint.h>

/* The numbers that pprof.proto gives to the fields of samples. */
enum {
    PROFILE_SAMPLE = 2,
    SAMPLE_LOCATION_ID = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    SAMPLE_WAKER_LOCATION_ID = 2000,
    LABEL_FIELD_KEY = 1,
    LABEL_FIELD_STR = 2,
    LABEL_FIELD_NUM = 3,
    LABEL_FIELD_NUM_UNIT = 4
};

struct wire {
    const uint8_t *at, *end;
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_DELIMITED = 2,
    WIRE_FIXED_32 = 5
};

struct wire_field {
    uint64_t number;
    uint64_t value; /* of a varint; otherwise 0 */
    /* A varint's own bytes, so one number reads like a packed list of them; or the content. */
    struct wire content;
};

static inline bool wire_varint(struct wire *wire, uint64_t *value)
{
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 64 && wire->at < wire->end; shift += 7) {
        uint8_t byte = *wire->at++;
        result |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = result;
            return true;
        }
    }
    return false;
}

#define WIRE_MAX_VARINT_BYTES 10

/* Returns the end of what it wrote. */
static inline uint8_t *wire_put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* False, with @wire unchanged, unless a whole and valid field comes next. */
static inline bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;
    uint64_t tag, length = 0;
    if (!wire_varint(&rest, &tag) || tag >> 3 == 0)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .content.at = rest.at};
    switch (tag & 7) {
    case WIRE_VARINT:
        if (!wire_varint(&rest, &field->value))
            return false;
        break;
    case WIRE_DELIMITED:
        if (!wire_varint(&rest, &length))
            return false;
        field->content.at = rest.at;
        break;
    case WIRE_FIXED_64:
        length = 8;
        break;
    case WIRE_FIXED_32:
        length = 4;
        break;
    default:
        return false;
    }
    if (length > (uint64_t)(rest.end - rest.at))
        return false;
    wire->at = field->content.end = rest.at + length;
    return true;
}

/* @whole is the field with its tag. */
typedef bool (*wire_visitor)(const struct wire_field *field, struct wire whole, void *context,
                             GError **error);
/* Visits each field of the message in @bytes, which may be gzipped, in constant memory. */
bool wire_scan(const uint8_t *bytes, size_t size, wire_visitor visit, void *context,
               GError **error);

#define wire_malformed(error) fail(error, "not a capture or pprof file, or one that is damaged")
