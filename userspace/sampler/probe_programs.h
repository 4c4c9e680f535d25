/* Choosing the BPF programs and maps that only probes and heap profiles have. */
#pragma once

#include "sampler/options.h"

struct bpf_program;
struct sampler_bpf;

/* Before loading, in every mode. */
void probe_programs_configure(struct sampler_bpf *bpf, struct bpf_program *trigger,
                              const struct sampler_options *options);
