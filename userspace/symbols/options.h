/* Where the symbolizer looks, and what it may spend. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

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
