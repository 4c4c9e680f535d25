/* A site: one uprobe's place in a file, and what it does there. */
#pragma once

#include "bpf/probe_roles.h"
#include "probes/code.h"

struct probe_site {
    uint32_t file_offset;
    uint32_t semaphore_offset; /* of a counter that the kernel raises while probing; or 0 */
    union probe_cookie cookie; /* with TRAP_RETURN, it is a return probe */
};

/*
 * Adds a site at @operation to @sites, or more roles to the one that is there. NULL if there is no
 * such instruction, or if the kernel cannot probe it.
 */
struct probe_site *site_add(GArray *sites, const struct code *code,
                            const struct operation *operation, union probe_cookie cookie);
