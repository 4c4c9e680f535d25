/* Probes: the uprobes that call the sampling program once for each call of a function. */
#pragma once

#include "sampler/program.h"

struct probes;

/* Each of @specs is FILE:FUNCTION. Attaches nothing yet. */
struct probes *probes_new(char **specs, GError **error);
void probes_free(struct probes *probes);
AUTOPTR_DEFINE(probes, probes_free)

/* The files that hold the probes, ended by NULL. */
char **probes_files(const struct probes *probes);

bool probes_attach(struct probes *probes, struct bpf_program *program, GError **error);
void probes_detach(struct probes *probes);
