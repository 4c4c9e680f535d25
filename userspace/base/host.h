/*
 * The host, seen from a container. With the host's PID namespace, process 1 is the host's, and
 * /proc/1 leads to its mounts, so that none has to be passed into the container.
 */
#pragma once

#include <stdbool.h>

/* Whether process 1 has another namespace than ours, of a @kind in /proc/PID/ns. */
bool host_has_other_namespace(const char *kind);
/* Whether we are in the first PID namespace, which has every process. */
bool host_shares_pids(void);
