/*
 * Waits: pairs each walked wait's stack with its end, and gives it its weight.
 *
 * A wait weighs its own length, plus a share of the time that was passed over at its site (see
 * bpf/waits.h). Shares need a batch of waits, so up to a fixed number are held back. One thread
 * uses it at a time.
 */
#pragma once

#include "bpf/records.h"

struct waits;

/* Takes one part of a wait: @header has the part's state, time and weight. */
typedef void (*wait_sink)(const struct sample_record *record, struct sample_header header,
                          bool deferred, void *context);

struct waits *waits_new(wait_sink sink, void *context);
void waits_free(struct waits *waits);

/* In either order, since a deferred stack can come after its end. */
void waits_add_stack(struct waits *waits, const struct sample_record *sample, bool deferred);
void waits_add_end(struct waits *waits, const struct wait_end_record *end);

/* Passes on every wait that has both, and drops the halves whose partner is minutes overdue. */
void waits_flush(struct waits *waits);
