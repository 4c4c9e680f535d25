/*
 * The last few seconds of a running sampler, as one named profile.
 *
 * Each slice of time is named on a thread of its own, so that keys never wait for a large binary.
 */
#pragma once

#include "sampler/sampler.h"
#include "symbols/symbolize.h"

struct window;

struct window *window_new(unsigned slice_count, const struct symbolize_options *options);
void window_free(struct window *window);
AUTOPTR_DEFINE(window, window_free)

/* Takes a slice from @sampler and starts to name it. The window must not be busy. */
void window_advance(struct window *window, struct sampler *sampler);
bool window_is_busy(const struct window *window);

/* Once a slice has been named, a new profile of the whole window. Otherwise NULL. */
struct profile *window_collect(struct window *window);
