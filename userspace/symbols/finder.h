/*
 * Finds the files that a binary's resolver asks for. docs/symbols.md lists the places in order.
 *
 * A debuglink, an altlink and a .dwo name are paths written by whoever made the file, and root may
 * be the one to follow them. So such a path is opened only as guarded.h allows, and the file is
 * used only if it has the same owner as the file that named it. One of root's or our own is also
 * used if it is the system's, or was named by a file of root's or our own.
 */
#pragma once

#include "symbols/debug_file.h"
#include "symbols/protocol.h"

/* The binary whose addresses are wanted. */
struct symbol_subject {
    const char *path;
    struct build_id build_id;
    /* If it was just recorded. Otherwise the file at @path serves, if it has that build ID. */
    struct binary *binary;
    /* The user named @path, so it serves whatever its build ID, and must be a program. */
    bool is_explicit;
    struct code_span assumed_code; /* as in struct resolver_setup */
};

struct finder;

/* Both must outlive the finder. */
struct finder *finder_new(struct symbol_run *run, const struct symbol_subject *subject);
void finder_free(struct finder *finder);
AUTOPTR_DEFINE(finder, finder_free)

/*
 * Sets @found, to NULL if there is no such file. @request is untrusted. Fails only for an explicit
 * subject that cannot be read.
 */
bool finder_find(struct finder *finder, const struct file_request *request,
                 struct debug_file **found, GError **error);

/* Says that the last .dwo file found does not hold the unit that named it. */
void finder_report_stale_dwo(struct finder *finder);

/* Is there a file in any place where the debug file of a binary with these @names could be? */
bool finder_may_find_debug_file(struct finder *finder, const struct saved_names *names);
