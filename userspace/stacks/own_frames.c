#include "stacks/own_frames.h"

#define INTERRUPT_ENTRIES "asm_sysvec_*", "asm_common_interrupt", "el??_64_irq", "el0t_32_irq"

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
    static const char *const entries[] = {INTERRUPT_ENTRIES, "asm_fred_*", "do_softirq",
                                          "do_softirq.*", NULL};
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

/*
 * A packet to the same machine is delivered by a soft interrupt, as its sender leaves the network
 * stack. That one is the sender's doing.
 */
enum wake_up_cause own_frames_wake_up_cause(const struct profile *profile, uint32_t stack)
{
    static const char *const waking[] = {"try_to_wake_up*", NULL};
    static const char *const hard[] = {
        INTERRUPT_ENTRIES,      "*sysvec_*",    "*common_interrupt", "*irq_exit*",
        "*hrtimer_run_queues*", "*handle_irq*", "irq_thread*",       NULL};
    static const char *const soft[] = {"__do_softirq", "handle_softirqs*", NULL};
    static const char *const local[] = {"process_backlog*", NULL};
    static const char *const sending[] = {"__dev_queue_xmit*", NULL};
    bool has_names = false, is_soft = false, is_local = false, is_sent = false;
    const uint32_t *frames = profile_frames(profile, stack);
    for (uint32_t i = 0; i < profile_stack(profile, stack)->depth; i++) {
        uint32_t mapping = profile_location(profile, frames[i])->mapping;
        if (profile_mapping(profile, mapping)->kind != CODE_KERNEL)
            break;
        if (is_named_like(profile, frames[i], hard))
            return CAUSE_INTERRUPT;
        has_names |= is_named_like(profile, frames[i], waking);
        is_local |= is_named_like(profile, frames[i], local);
        is_soft |= is_named_like(profile, frames[i], soft);
        is_sent |= is_soft && is_local && is_named_like(profile, frames[i], sending);
    }
    if (is_soft && !is_sent)
        return CAUSE_INTERRUPT;
    return has_names ? CAUSE_THREAD : CAUSE_UNKNOWN;
}
