/*
 * The language code that BPF has sent, by address space and key.
 *
 * There are two generations. When the newer is full the older is dropped, and BPF must be made to
 * send everything again. Samples that are on their way meanwhile still find their code. One thread
 * uses it at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct sent_code {
    uint64_t space, key;
    GBytes *bytes; /* a struct language_code; untrusted */
    /* For whoever numbers the code of each profile: which profile it last did, and the number. */
    uint32_t profile_serial, number;
};

struct sent_codes;

struct sent_codes *sent_codes_new(size_t generation_bytes);
void sent_codes_free(struct sent_codes *codes);

size_t sent_codes_generation_bytes(const struct sent_codes *codes);

/* True if a new generation has begun. */
bool sent_codes_add(struct sent_codes *codes, uint64_t space, uint64_t key, const void *bytes,
                    size_t size);
/* NULL if unknown. Good until the next add. */
struct sent_code *sent_codes_find(const struct sent_codes *codes, uint64_t space, uint64_t key);
