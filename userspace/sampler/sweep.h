/* A sweep counts the waits that have not ended yet. bpf/sweep.h has the kernel's side. */
#pragma once

#include "sampler/program.h"

struct sweep_hooks {
    void (*pace)(void *);   /* as for program_pass() */
    void (*settle)(void *); /* waits for the tables that the last pass asked for */
    void *context;
};

/* Counts them up to @until_ns, on the kernel's clock. */
void sweep_waits(struct program *program, uint64_t until_ns, const struct sweep_hooks *hooks);
