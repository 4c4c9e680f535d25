/* Our side of each CPU's struct outbox. One thread at a time may read them. */
#pragma once

#include "sampler/program.h"

struct outboxes;

struct outboxes *outboxes_map(const struct program *program);
void outboxes_unmap(struct outboxes *outboxes);

/* Hands @take each sample that has arrived, in place. */
void outboxes_consume(struct outboxes *outboxes, ring_buffer_sample_fn take, void *context);
