/*
 * Names for code in the running kernel, its modules and BPF programs.
 *
 * The kernel itself is asked about each address, through a small BPF program. That needs no copy
 * of /proc/kallsyms, cannot go stale, knows where each function ends, and works under
 * kptr_restrict. Without the privilege to load BPF, /proc/kallsyms is read instead.
 *
 * No location reveals KASLR: its address is relative to _stext, to its module, or to its function.
 * Thread-safe.
 */
#pragma once

#include "profile/profile.h"

struct kernel_symbols;

/* Call it before dropping capabilities. */
struct kernel_symbols *kernel_symbols_new(void);
void kernel_symbols_free(struct kernel_symbols *symbols);
AUTOPTR_DEFINE(kernel_symbols, kernel_symbols_free)

/*
 * Call it when an address is first sampled. If it is in a module or BPF program, which may be gone
 * or replaced by the end of the profile, its name is kept until kernel_symbols_name() takes it.
 */
void kernel_symbols_note(struct kernel_symbols *symbols, uint64_t kernel_address);

/*
 * Adds a named location for each of the distinct @kernel_addresses. A return address has had 1
 * subtracted. Unknown addresses share one location; if @symbols is NULL, all are unknown.
 */
void kernel_symbols_name(struct kernel_symbols *symbols, struct profile *profile,
                         const uint64_t *kernel_addresses, size_t count, uint32_t *locations);
