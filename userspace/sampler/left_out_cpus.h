/*
 * The CPUs that get no clock, because a tick would only disturb what runs there.
 *
 * The agent leaves out those under nohz_full, for good. A recording leaves out those where its
 * target cannot run, until it can: bpf/left_out_cpus.h watches for that. The target's time on a CPU
 * before its clock starts is counted as lost samples.
 */
#pragma once

#include "sampler/program.h"

struct left_out_cpus;

/* NULL if every CPU is to have a clock. The other functions take that too. */
struct left_out_cpus *left_out_cpus_choose(const struct sampler_options *options);
void left_out_cpus_free(struct left_out_cpus *cpus);

/* Once @program knows the target's processes. */
bool left_out_cpus_start(struct left_out_cpus *cpus, struct program *program, GError **error);
/* Is @cpu still to have no clock? */
bool left_out_cpus_has(const struct left_out_cpus *cpus, int cpu);
/* Call when @cpu has got its clock, and for each CPU when sampling stops. */
void left_out_cpus_remove(struct left_out_cpus *cpus, int cpu);

/* The CPUs under nohz_full as the kernel lists them, such as "2-5,8", or NULL. */
char *nohz_full_list(void);
/* Keeps this thread, and what it starts, off those CPUs, unless it may use no others. */
void nohz_full_avoid(void);
