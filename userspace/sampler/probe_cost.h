/*
 * What probes cost the target: its hits, counted in the kernel, times the price of each kind of
 * trap, measured on a function of our own; and the time that the walks took.
 */
#pragma once

#include "sampler/program.h"
#include "sampler/uprobes.h"

struct trap_prices {
    double ns[TRAP_KIND_COUNT];
};

/* Before sampling starts. A trap that cannot be measured has no price. The caller closes @fds. */
struct trap_prices trap_prices_measure(struct program *program, bool with_returns, GArray *fds);

struct probe_cost {
    uint64_t hits;
    double cost_ns;
    uint64_t target_cpu_ns; /* with the cost; 0 if unknown */
    /* Those that ran for a moment before their probes were in place. */
    uint64_t late_processes, late_cpu_ns;
    uint64_t left_processes; /* in a heap profile, those that left the cgroup */
    uint64_t early_forks;    /* after which the parent or the child may have lost its probes */
};

/* Sets the hits and the cost so far. */
void probe_cost_read(struct program *program, const struct trap_prices *prices,
                     struct probe_cost *cost);
/* Whole lines for the summary. */
char *probe_cost_describe(const struct probe_cost *cost);

static inline double probe_cost_share(const struct probe_cost *cost)
{
    return cost->target_cpu_ns ? MIN(cost->cost_ns / (double)cost->target_cpu_ns, 1) : 0;
}

/* 0 if it cannot be read. */
uint64_t cpu_clock_ns(clockid_t clock);
