#include "stacks/own_frames.h"

static bool is_named_like(const struct profile *profile, uint32_t index,
                          const char *const *patterns)
{
    const struct profile_location *location = profile_location(profile, index);
    if (!location->line_count)
        return false;
    uint32_t function = profile_line(profile, location->first_line)->function;
    const char *name = profile_string(profile, profile_function(profile, function)->name);
    while (*patterns && !g_pattern_match_simple(*patterns, name))
        patterns++;
    return *patterns;
}

static uint32_t tracing_frames(const struct profile *profile, const uint32_t *locations,
                               uint32_t depth)
{
    static const char *const tracing[] = {"bpf_*",
                                          "__bpf_trace_*",
                                          "__traceiter_*",
                                          "perf_trace_*",
                                          "trace_call_bpf*",
                                          "__probestub_*",
                                          NULL};
    uint32_t count = 0;
    while (count < depth && is_named_like(profile, locations[count], tracing))
        count++;
    return count;
}

static uint32_t timer_frames(const struct profile *profile, const uint32_t *locations,
                             uint32_t depth)
{
    /* A timer that came due while soft interrupts were off runs from do_softirq(). */
    static const char *const entries[] = {
        "asm_sysvec_*", "asm_common_interrupt", "asm_fred_*",   "el??_64_irq",
        "el0t_32_irq",  "do_softirq",           "do_softirq.*", NULL};
    for (uint32_t i = 0; i < depth; i++)
        if (is_named_like(profile, locations[i], entries))
            return i + 1;
    return depth;
}

uint32_t own_frames_count(const struct profile *profile, enum own_frames own,
                          const uint32_t *locations, uint32_t depth)
{
    if (own == OWN_NONE)
        return 0;
    return (own == OWN_TIMER ? timer_frames : tracing_frames)(profile, locations, depth);
}
