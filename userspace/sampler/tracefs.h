/* The kernel's tracing file system. */
#pragma once

#include <stdbool.h>

/*
 * A mount of our own that is attached nowhere, so the host need not have one, and gets none. Its
 * root, or -1 with errno set.
 */
int tracefs_open(bool is_writable);
/* The ID for perf_event_open() of the event GROUP/NAME, or -1. */
int tracefs_event_id(int tracefs, const char *name);
