/*
 * Subsampling without bias. An event with a scale of N is walked with probability 1/N, and then
 * weighs N times as much. The scale depends only on earlier events, never on the event itself.
 */
#pragma once

#include "bpf/maps.h"

#define RATE_WINDOW_SHIFT 26 /* 67 ms */
#define MAX_SCALE 256

struct event_rate {
    uint64_t window;
    uint64_t count;
    uint64_t previous_count;
};

PER_CPU_ARRAY(event_rates, struct event_rate);

/* Counts an event on this CPU. Returns the scale that keeps to settings.walks_per_second. */
ALWAYS_INLINE uint64_t scale_for_rate(uint64_t now_ns)
{
    uint32_t zero = 0;
    struct event_rate *rate = bpf_map_lookup_elem(&event_rates, &zero);
    if (!rate)
        return 1;
    uint64_t window = now_ns >> RATE_WINDOW_SHIFT;
    if (rate->window != window) {
        rate->previous_count = window == rate->window + 1 ? rate->count : 0;
        rate->window = window;
        rate->count = 0;
    }
    uint64_t count = ++rate->count > rate->previous_count ? rate->count : rate->previous_count;
    uint64_t per_second = count * (1000000000 >> RATE_WINDOW_SHIFT);
    uint64_t scale = per_second / settings.walks_per_second + 1;
    return scale < MAX_SCALE ? scale : MAX_SCALE;
}

ALWAYS_INLINE bool is_chosen(uint64_t scale)
{
    return scale <= 1 || bpf_get_prandom_u32() % scale == 0;
}
