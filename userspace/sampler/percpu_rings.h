/* Our side of each CPU's struct percpu_ring. One thread at a time may read them. */
#pragma once

#include "sampler/program.h"

struct percpu_rings;

struct percpu_rings *percpu_rings_map(const struct program *program);
void percpu_rings_unmap(struct percpu_rings *percpu_rings);

/* Hands @take each sample that has arrived, in place. */
void percpu_rings_consume(struct percpu_rings *percpu_rings, ring_buffer_sample_fn take,
                          void *context);
