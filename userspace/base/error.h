/*
 * Errors travel as GError, gain context on the way up (g_prefix_error), and are printed once, by
 * the CLI. A message is one line, in lower case, with no full stop.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define UNSPOOL_ERROR unspool_error_quark()
GQuark unspool_error_quark(void);

enum unspool_error {
    UNSPOOL_ERROR_FAILED,
    UNSPOOL_ERROR_USAGE,   /* the command line is wrong: exit status 2 */
    UNSPOOL_ERROR_NOT_ELF, /* the file is readable, but is no ELF program or library */
    UNSPOOL_ERROR_GONE,    /* the file no longer exists anywhere that we can reach */
    UNSPOOL_ERROR_NO_ROOM, /* what was to be written does not fit where it was to go */
};

void error_set(GError **error, enum unspool_error code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Appends ": " and errno's text. The error is a G_FILE_ERROR. */
void error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Each sets the error and is false: `return fail(error, "...");` */
#define fail(error, ...) (error_set(error, UNSPOOL_ERROR_FAILED, __VA_ARGS__), false)
#define fail_usage(error, ...) (error_set(error, UNSPOOL_ERROR_USAGE, __VA_ARGS__), false)
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), false)
