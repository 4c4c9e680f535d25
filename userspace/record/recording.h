/*
 * A recording: one target, sampled from its start to its end. `record` and `top` each run one.
 *
 *     recording_open, recording_start, recording_wait until it is false, recording_stop,
 * recording_finish
 */
#pragma once

#include "sampler/sampler.h"

struct recording_options {
    struct sampler_options sampler; /* for SCOPE_COMMAND, the recording fills in the PID */
    bool is_default_mode;
    char **command;
    const char *user; /* the command's; NULL for the one who invoked us */
    bool silences_command;
    bool quiet;              /* tell of the command's death only if it crashed */
    double duration_seconds; /* 0: until the target ends */
    double delay_seconds;    /* before sampling, and before the duration begins */
};

struct recording;

/*
 * Finds the target; a command is forked and held. Call it before anything else changes this
 * process. It needs no privileges, so that bad input is reported first.
 */
struct recording *recording_open(const struct recording_options *options, GError **error);
void recording_close(struct recording *recording);
AUTOPTR_DEFINE(recording, recording_close)

/*
 * Loads the sampler, starts it after any delay, and releases the command. From here on, interrupts
 * are caught.
 */
bool recording_start(struct recording *recording, GError **error);
struct sampler *recording_sampler(struct recording *recording);
double recording_elapsed_seconds(const struct recording *recording);

/*
 * Sleeps for @timeout_ms, or until a signal arrives or @input_fd, unless -1, is readable. False
 * once the target has ended, the time is up, the user has interrupted, or memory is running out.
 */
bool recording_wait(struct recording *recording, int timeout_ms, int input_fd);
/* If so, a command is left to run, and recording_finish() says what happened. */
bool recording_ran_out_of_memory(const struct recording *recording);

/* Whether the target has come to its own end. Ask before recording_stop(). */
bool recording_target_ended(const struct recording *recording);

/*
 * Stops sampling and clears the interrupt. A command that is still running is asked to end, and is
 * given a moment to do so, since some runtimes write their perf map as they exit.
 */
void recording_stop(struct recording *recording);

/* After recording_stop(): frees the sampler's memory, once its profile has been taken. */
void recording_close_sampler(struct recording *recording);

/* The status to exit with. Waits for a command, unless interrupted again. */
int recording_finish(struct recording *recording);

/* If @error is that the command could not be run, prints it and gives its status. */
int recording_failure_status(const GError *error, int otherwise);
