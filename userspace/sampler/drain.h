/*
 * The drain: the thread that empties the rings, on a timer and when the kernel side wakes it, and
 * hands each record to the live profile or the miss handler. It waits for nothing else.
 */
#pragma once

#include "sampler/live_profile.h"
#include "sampler/miss_handler.h"

struct drain;

/* @tick is called about once a second, and as soon as a CPU that has no clock needs one. */
struct drain *drain_start(struct program *program, struct live_profile *live,
                          struct miss_handler *misses, void (*tick)(void *), void *context,
                          GError **error);
void drain_free(struct drain *drain);

/* Hands over every record that was sent before the call. Thread-safe. */
void drain_now(struct drain *drain);
