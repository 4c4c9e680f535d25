/*
 * The command to profile: a child process, held just before its exec.
 *
 * It is forked before the profiler changes anything about itself, so it inherits the signal mask
 * and dispositions, descriptors and limits that the profiler was given, and nothing else.
 */
#pragma once

#include "base/user.h"

/* A command that could not be run. The code is the status that a shell gives: 126 or 127. */
#define COMMAND_ERROR g_quark_from_static_string("unspool-command-error")

struct command;

/*
 * Call it before any thread starts. @user, unless NULL, must outlive the command. A @silent command
 * has /dev/null for its standard streams.
 */
struct command *command_hold(char **argv, const struct user *user, bool silent, GError **error);
/* A command that is still held never runs. One that is running is left to run. */
void command_close(struct command *command);

pid_t command_pid(const struct command *command);
/* The program, and the libraries that it will load at start-up, as far as they can be found. */
char **command_binaries(const struct command *command);

bool command_release(struct command *command, GError **error);
/* Waits for it to end. The status is waitpid()'s. */
int command_wait(struct command *command);
