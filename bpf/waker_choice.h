/*
 * Which wake-ups have the waker's stack walked, and whose stack a wait gets. Pure.
 *
 * A wait is judged only when its thread gets a CPU (wait_choice.h), and by then the waker has moved
 * on. So the waker is walked if that judgement would come out for the wait, with time to spare for
 * getting a CPU. Weights never depend on this.
 *
 * Threads that queue for a lock wake each other in turn, so the last to release it may have held it
 * for no time at all. A thread that is woken on a futex therefore remembers the hold that it waited
 * for. If it wakes another thread on that futex, the longer of that hold and its own is blamed.
 */
#pragma once

#include "bpf/sample_record.h"
#include "bpf/wait_choice.h"

/* A hold is walked for the sake of later waiters only if it is this long. */
#define SHORTEST_HOLD_NS 50000
/* So many of those may be walked in each sampling period. */
#define HOLDS_PER_PERIOD 4

/* A time during which one thread kept others waiting. */
struct hold {
    uint64_t from_ns, until_ns;
    /*
     * The number of the wake-up that ended it, or an enum waker_number. A whole word, or clang may
     * fill the padding from a register that was never set, which every verifier refuses.
     */
    uint64_t waker;
};

/* One thread's last wake-up. */
struct waking {
    uint64_t futex; /* the address that it was waiting on, or 0 */
    uint64_t at_ns;
    struct hold hold;
    uint32_t waker;     /* hold.waker, until the thread waits again */
    uint32_t stride_ns; /* that was assumed for the wait; its judgement uses no shorter one */
    uint32_t usual_runnable_ns;
    bool passes_on; /* it has woken another thread on a futex that it had waited on */
};

/* @blocked_ns is the wait so far. */
ALWAYS_INLINE bool wait_may_be_walked(const struct wait_choice *choice, const struct waking *waking,
                                      uint64_t blocked_ns, uint64_t period_ns)
{
    struct wait_choice trial = *choice;
    return wait_weight_ns(&trial, blocked_ns + 3ULL * waking->usual_runnable_ns, waking->stride_ns,
                          period_ns);
}

ALWAYS_INLINE void waking_note_runnable(struct waking *waking, uint64_t runnable_ns)
{
    uint32_t counted_ns = runnable_ns < LONGEST_STRIDE_NS ? runnable_ns : LONGEST_STRIDE_NS;
    waking->usual_runnable_ns += counted_ns / 8 - waking->usual_runnable_ns / 8;
}

/*
 * The hold to blame for a wait from @since_ns to @now_ns. @earlier is the waker's own last wake-up,
 * if that was on the same futex. For the waker's own hold, the result's waker is WAKER_UNKNOWN.
 */
ALWAYS_INLINE struct hold hold_to_blame(const struct waking *earlier, uint64_t since_ns,
                                        uint64_t now_ns)
{
    if (!earlier || earlier->at_ns <= since_ns)
        return (struct hold){since_ns, now_ns, WAKER_UNKNOWN};
    const struct hold *other = &earlier->hold;
    uint64_t from_ns = other->from_ns > since_ns ? other->from_ns : since_ns;
    if (other->waker >= FIRST_WAKER && other->until_ns > from_ns + (now_ns - earlier->at_ns))
        return *other;
    return (struct hold){earlier->at_ns, now_ns, WAKER_UNKNOWN};
}
