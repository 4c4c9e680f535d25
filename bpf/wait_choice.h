/*
 * Which waits have their stacks walked, and what each of those weighs. Pure.
 *
 * A wait is judged when it ends, by its length. One that is at least a stride long, or much longer
 * than its thread's others, is always walked and weighs its own length. A thread's other waits are
 * laid end to end and cut into strides. Each stride has one point, at a random place. The wait that
 * holds a point is walked, and weighs that stride. So every stack's expected weight is its true
 * time, and a thread's total is right to within one stride.
 *
 * The stride is 0 until a CPU walks more than one wait for each sampling period.
 */
#pragma once

#include "tables/types.h"

#define LONGEST_STRIDE_NS 20000000
/* For the agent: each thread that waits often costs a walk in each stride, whatever the rate. */
#define LONGEST_CONTINUOUS_STRIDE_NS 1000000000
/* So many walks may come at once before the stride grows. */
#define BURST_WALKS 64
#define UNUSUAL_FACTOR 8

/* One thread's. */
struct wait_choice {
    uint64_t usual_ns;   /* a moving average of its waits */
    int64_t to_point_ns; /* from the end of the last short wait */
    uint32_t stride_ns;  /* that holds the next point; 0 before the first */
    uint16_t place;      /* of the points in their strides, in 65,536ths; random */
};

/* @booked_ns is a CPU's: the time until which its walks so far have used up its allowance. */
ALWAYS_INLINE uint64_t wait_stride_ns(uint64_t booked_ns, uint64_t now_ns, uint64_t longest_ns)
{
    uint64_t ahead_ns = booked_ns > now_ns ? booked_ns - now_ns : 0;
    return ahead_ns < longest_ns ? ahead_ns : longest_ns;
}

ALWAYS_INLINE void wait_book_walk(uint64_t *booked_ns, uint64_t now_ns, uint64_t period_ns,
                                  uint64_t longest_ns)
{
    if (*booked_ns + BURST_WALKS * period_ns < now_ns)
        *booked_ns = now_ns - BURST_WALKS * period_ns;
    if (*booked_ns < now_ns + longest_ns)
        *booked_ns += period_ns;
}

ALWAYS_INLINE void wait_next_stride(struct wait_choice *choice, uint64_t stride_ns)
{
    uint64_t rest_ns = choice->stride_ns - ((uint64_t)choice->stride_ns * choice->place >> 16);
    choice->to_point_ns += (int64_t)(rest_ns + (stride_ns * choice->place >> 16));
    choice->stride_ns = (uint32_t)stride_ns;
}

/* The weight of a wait that has just ended, or 0 if it is not to be walked. */
ALWAYS_INLINE uint64_t wait_weight_ns(struct wait_choice *choice, uint64_t length_ns,
                                      uint64_t stride_ns, uint64_t period_ns)
{
    bool unusual = length_ns >= period_ns && length_ns >= UNUSUAL_FACTOR * choice->usual_ns;
    choice->usual_ns += length_ns / 8 - choice->usual_ns / 8;
    if (unusual || length_ns >= stride_ns)
        return length_ns;

    if (!choice->stride_ns)
        wait_next_stride(choice, stride_ns);
    choice->to_point_ns -= (int64_t)length_ns;
    uint64_t weight_ns = 0;
    /* The wait is shorter than a new stride, so it holds at most the old point and one more. */
    for (int points = 0; points < 2 && choice->to_point_ns < 0; points++) {
        weight_ns += choice->stride_ns;
        wait_next_stride(choice, stride_ns);
    }
    return weight_ns;
}
