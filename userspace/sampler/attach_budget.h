/*
 * How much attaching may be done. Pure.
 *
 * Placing a breakpoint holds up every fork on the machine, and taking it out is slower still. Past
 * this much CPU time, or this backlog of descriptors to close, processes wait for their turn, and
 * those that end first cost nothing.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ATTACHING_SHARE 0.1
#define ATTACHING_BURST_US 200000
#define ATTACHING_MAX_BACKLOG 256

/* All zeros at first. */
struct attach_budget {
    double credit_us;
    int64_t credited_at_us;
    uint64_t spent_ns;
};

/* @spent_ns is all the CPU time of the thread that attaches. */
static inline bool attach_budget_allows(struct attach_budget *budget, int64_t now_us,
                                        uint64_t spent_ns, unsigned backlog)
{
    double earned_us = (double)(now_us - budget->credited_at_us) * ATTACHING_SHARE;
    budget->credit_us = MIN(budget->credit_us + earned_us, ATTACHING_BURST_US) -
                        (double)(spent_ns - budget->spent_ns) / 1000;
    budget->spent_ns = spent_ns;
    budget->credited_at_us = now_us;
    return budget->credit_us > 0 && backlog < ATTACHING_MAX_BACKLOG;
}
