/*
 * Probes: the uprobes that call the sampling program, for --probe and for heap profiles.
 *
 * Each of the target's processes gets its own (targets.h), from a thread that hears of every fork.
 * A child inherits an allocator's probes, but runs for a moment before it has those of --probe. So
 * while no other process runs a file that --probe names, its probes are file-wide, and miss
 * nothing; the first outsider to hit one ends that.
 */
#pragma once

#include "sampler/program.h"

struct probes;

/* Attaches nothing yet. */
struct probes *probes_new(const struct sampler_options *options, GError **error);
void probes_free(struct probes *probes);
AUTOPTR_DEFINE(probes, probes_free)

/* The files that --probe names, ended by NULL. */
char **probes_files(const struct probes *probes);

/* After program_follow_scope(). */
bool probes_attach(struct probes *probes, struct program *program, GError **error);
/* The kernel takes a while, so the last are gone only after probes_free(). */
void probes_detach(struct probes *probes);
/* After probes_detach(): see targets_take_unwatched(). NULL if nothing was attached. */
const GArray *probes_unwatched(const struct probes *probes);
/* After probes_detach(): lines that say what the probes cost and what they missed. */
char *probes_describe(const struct probes *probes);
