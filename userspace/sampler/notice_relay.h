/*
 * Passes the kernel side's notices of the target's processes on to the thread that attaches.
 *
 * That thread can be busy for long. A child with inherited probes must be set apart before it has
 * a child of its own (named_uprobes.h), so a thread that does nothing else hears of it first.
 */
#pragma once

#include "base/error.h"
#include "bpf/probe_records.h"

struct notice_relay;

/* Sets *@lost if it has no room for a notice. */
struct notice_relay *notice_relay_start(int ring_fd, bool sets_apart, uint32_t *lost,
                                        GError **error);
/* Passes on what is still in the ring, and no more. */
void notice_relay_stop(struct notice_relay *relay);
/* After a stop, and a last consume. */
void notice_relay_free(struct notice_relay *relay);

/* Readable while there are notices. */
int notice_relay_fd(const struct notice_relay *relay);
/* @apart_ns is the kernel side's time by which a new child had been set apart, or 0. */
typedef void notice_taker(void *context, const struct target_notice *notice, uint64_t apart_ns);
void notice_relay_consume(struct notice_relay *relay, notice_taker *take, void *context);
