/*
 * A command of the program. Each lives in its own file and is one row in main.c, which parses its
 * options, calls it and prints its error.
 */
#pragma once

#include "base/error.h"

/* What run() returns with its error set; main() then exits with 1, or 2 for a usage error. */
#define VERB_FAILED (-1)

/*
 * A flag for an option that picks one of many things. Whoever gives it twice means both, so that is
 * refused. Of any other single value the last counts, which lets a script override its defaults.
 */
#define OPTION_ONCE (1 << 16)

struct verb {
    const char *name;
    const char *operands; /* for the usage line */
    const char *summary;
    /* Tables of options, ended by NULL. Verbs share a table where they share its options. */
    const GOptionEntry *const *options;
    /* Options end at the first operand, as for a verb that runs a command. */
    bool runs_command;
    /* @operands ends with NULL. Returns the exit status, or VERB_FAILED. */
    int (*run)(char **operands, GError **error);
};

#define VERB_OPTIONS(...) ((const GOptionEntry *const[]){__VA_ARGS__, NULL})
