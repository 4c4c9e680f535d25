/*
 * Events: what makes the kernel call the sampling program. That is two clocks or a counter on each
 * online CPU, a tracepoint, or uprobes.
 */
#pragma once

#include "sampler/program.h"

struct events;

/* Works out the events that @options name. Opens none yet. */
struct events *events_new(const struct sampler_options *options, GError **error);
/* Once it returns, no event calls the sampling program. Waits that end can still be walked. */
void events_stop(struct events *events);
void events_free(struct events *events);

enum trigger events_trigger(const struct events *events);
/* Do some CPUs start without an event? See left_out_cpus.h. */
bool events_leave_cpus_out(const struct events *events);
/* The files that hold the probes, ended by NULL. */
char **events_probed_files(const struct events *events);
/* After events_stop(): see probes_describe(). NULL if there are no probes. */
char *events_describe_probes(const struct events *events);
/* Likewise, see probes_unwatched(). */
const GArray *events_unwatched(const struct events *events);

bool events_start(struct events *events, struct program *program, GError **error);
bool events_set_frequency(struct events *events, unsigned frequency_hz, GError **error);

/* Call about once a second: opens events on the CPUs that have come online, or into use. */
void events_follow_cpus(struct events *events);
