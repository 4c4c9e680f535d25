/*
 * What is sent to a store: a run of an interval's samples, as the body of one HTTP request.
 *
 * Stores index every distinct set of labels, so samples keep only those that label_keys.h names
 * for them. Stores know nothing of stop reasons or guesses, so both become part of the stack, as
 * in folded output: nobody should take a partial stack for a whole one. Nor can a store choose
 * among frames, so it gets the mixed ones.
 */
#pragma once

#include "agent/settings/destination.h"
#include "profile/profile.h"

struct payload {
    char *path; /* with the query, to follow the server's base */
    const char *content_type;
    const char *content_encoding;
    GBytes *body;
    size_t plain_bytes; /* once the server has decompressed it */
    uint32_t sample_count;
    bool ends_run; /* the next sample could not have been in it, whatever the limits */
};

void payload_clear(struct payload *payload);

struct payload_request {
    enum store_kind kind;
    GTree *labels; /* of the host: name to value */
    uint32_t first_sample;
    uint32_t max_samples;
    uint64_t max_bytes;      /* before compression; a single sample may exceed it */
    uint32_t earlier_parts;  /* of this interval */
    uint64_t dropped_labels; /* LABEL_BITs */
};

/*
 * Makes the profile what stores should see, with equal labels side by side. The same interval and
 * settings always give the same samples in the same order, so an upload can resume. No sample may
 * be added afterwards.
 */
void payload_prepare(struct profile *interval, const struct payload_request *request);

/*
 * As many samples as fit, of one measure and, for Pyroscope, of one service. There must be at least
 * one from first_sample on.
 */
struct payload payload_encode(const struct profile *prepared,
                              const struct payload_request *request);
