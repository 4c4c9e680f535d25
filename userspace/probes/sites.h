/*
 * Sites: where in a file uprobes must go, and what each must do, to count each call of some
 * functions once.
 *
 * An ordinary function has one site, at its entry. One that can reach its entry again without a
 * new call, as a loop or Go's stack growth does, has more: see bpf/probe_roles.h.
 */
#pragma once

#include "probes/site.h"

/* Before PROVIDER:NAME, in place of a function. No symbol or demangled name starts so. */
#define USDT_MARK "\n"

/* struct probe_site, no offset twice. @functions ends with NULL. Runs in a worker. */
GArray *sites_find(Elf *elf, char **functions, GError **error);
