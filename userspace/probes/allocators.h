/*
 * Allocators: the sites at which a heap profile watches one file's malloc family and its mmap.
 *
 * A call's result is read by a return probe, which replaces the return address for the length of
 * the call. An exception cannot pass that, so `operator new` has probes on its return instructions
 * instead. It needs them only where it does not call malloc, as libstdc++'s and libc++'s do.
 */
#pragma once

#include "probes/site.h"

/*
 * struct probe_site; none if the file has no allocator. An error means that no process which runs
 * this file may be probed at all. Runs in a worker.
 */
GArray *allocator_sites_find(Elf *elf, GError **error);
