/*
 * Sites: where in a file uprobes must go, and what each must do, to count each call of some
 * functions once.
 *
 * An ordinary function has one site, at its entry. One that can reach its entry again without a
 * new call, as a loop or Go's stack growth does, has more: see bpf/probe_roles.h.
 */
#pragma once

#include "base/error.h"

#include <libelf.h>
#include <stdint.h>

struct probe_site {
    uint32_t file_offset;
    uint32_t cookie; /* as bpf/probe_roles.h defines it */
};

/* struct probe_site, no offset twice. @functions ends with NULL. Runs in a worker. */
GArray *sites_find(Elf *elf, char **functions, GError **error);
