/*
 * The symbolizer: gives a profile's native locations their functions, files, lines and inlined
 * frames. All parsing and demangling happens in workers.
 */
#pragma once

#include "profile/profile.h"

#include <signal.h>

#define SYMBOLIZE_DEFAULT_MEMORY_BYTES (64 << 20)
#define SYMBOLIZE_MIN_MEMORY_BYTES (4 << 20)

/* All zero is the default. */
struct symbolize_options {
    const char *cache_dir;
    char **debug_dirs;
    char **debug_files;
    const char *debuginfod_url;
    uint64_t memory_bytes;
    uint64_t heap_bytes; /* unless 0: past this much heap in the process, as if cancelled */
    bool names_only;     /* skip DWARF: no lines and no inlined frames */
    bool show_progress;  /* on one line of standard error, which must be a terminal */
    /* Once nonzero, the symbolizer finishes quickly, with the names that cost little. */
    const volatile sig_atomic_t *cancelled;
};

/*
 * Never loses a name that @profile has. Afterwards every native location has a line, if only
 * `file+0xSTART`. A binary that fails costs its own names, and a notice. workers_init() comes
 * first.
 */
void symbolize_profile(struct profile *profile, const struct symbolize_options *options);
