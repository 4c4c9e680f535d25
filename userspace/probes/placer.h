/* The conversation with the worker that finds where a file's probes go. */
#pragma once

#include "probes/sites.h"

/*
 * An array of struct probe_site for @functions, which ends with NULL, of the file open as @fd. With
 * no functions, the sites are those of the file's allocator, if it has one.
 */
GBytes *placer_ask(int fd, char **functions, GError **error);
