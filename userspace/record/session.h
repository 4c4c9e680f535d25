/*
 * A session: one target, sampled from its start to its end. `record` and `top` each run one.
 *
 *     session_open, session_start, session_wait until it is false, session_stop, session_finish
 */
#pragma once

#include "sampler/sampler.h"

struct session_options {
    struct sampler_options sampler; /* for SCOPE_COMMAND, the session fills in the PID */
    char **command;
    const char *user; /* the command's; NULL for the one who invoked us */
    bool silences_command;
    bool quiet;              /* tell of the command's death only if it crashed */
    double duration_seconds; /* 0: until the target ends */
};

struct session;

/*
 * Finds the target; a command is forked and held. Call it before anything else changes this
 * process. It needs no privileges, so that bad input is reported first.
 */
struct session *session_open(const struct session_options *options, GError **error);
void session_close(struct session *session);
AUTOPTR_DEFINE(session, session_close)

/* Loads the sampler, starts it and releases the command. From here on, interrupts are caught. */
bool session_start(struct session *session, GError **error);
struct sampler *session_sampler(struct session *session);
double session_elapsed_seconds(const struct session *session);

/*
 * Sleeps for @timeout_ms, or until a signal arrives or @input_fd, unless -1, is readable. False
 * once the target has ended, the time is up, the user has interrupted, or memory is running out.
 */
bool session_wait(struct session *session, int timeout_ms, int input_fd);
/* If so, a command is left to run, and session_finish() says what happened. */
bool session_ran_out_of_memory(const struct session *session);

/* Whether the target has come to its own end. Ask before session_stop(). */
bool session_target_ended(const struct session *session);

/*
 * Stops sampling and clears the interrupt. A command that is still running is asked to end, and is
 * given a moment to do so, since some runtimes write their perf map as they exit.
 */
void session_stop(struct session *session);

/* After session_stop(): frees the sampler's memory, once its profile has been taken. */
void session_close_sampler(struct session *session);

/* The status to exit with. Waits for a command, unless interrupted again. */
int session_finish(struct session *session);

/* If @error is that the command could not be run, prints it and gives its status. */
int session_failure_status(const GError *error, int otherwise);
