/* A thread's context, as a sample carries it to userspace. It is the application's, so untrusted.
 */
#pragma once

#include "tables/types.h"

#define TRACE_ID_BYTES 16
#define SPAN_ID_BYTES 8
#define MAX_ATTRIBUTE_BYTES 720
#define MAX_GO_LABELS 16
#define MAX_GO_TEXT_BYTES 255
#define MAX_GAPS 6

/* All zero if no span is active. */
struct span_ids {
    uint8_t trace[TRACE_ID_BYTES];
    uint8_t span[SPAN_ID_BYTES];
};

/*
 * A constant that Go has only passed around is in no page of the process. It is left as zeros in
 * the attributes, to be read from the program's file.
 */
struct attribute_gap {
    uint32_t file_offset;
    uint16_t at, size;
};

struct context_attributes {
    uint32_t binary_id; /* that the gaps are in */
    uint8_t source;     /* enum context_source */
    uint8_t gap_count;
    uint16_t size;
    struct attribute_gap gaps[MAX_GAPS];
    /*
     * Entries, end to end, each of two bytes and then text. A thread record's: the number of a key
     * in the process's context, the value's length, the value. Go's: the lengths of the key and of
     * the value, then both.
     */
    uint8_t bytes[MAX_ATTRIBUTE_BYTES];
};

/* Sent only as far as it is used. */
struct context_section {
    struct span_ids ids;
    /* The process's context was sent as language code is, under these. The key is 0 if none was. */
    uint64_t space, process_key;
    struct context_attributes attributes;
};
#define CONTEXT_WORDS(attribute_bytes) \
    ((__builtin_offsetof(struct context_section, attributes.bytes) + (attribute_bytes) + 7) / 8)
