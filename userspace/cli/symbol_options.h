/* The options of every command that reads binaries or names their code. */
#pragma once

#include "symbols/symbolize.h"

/* What the tables below set. Progress and cancelling are left to each command. */
extern struct symbolize_options symbol_options;

/* --cache-dir */
extern const GOptionEntry cache_option_entries[];
/* --debug-dir, --debug-file, --debuginfod, --symbol-memory and --names-only */
extern const GOptionEntry debug_option_entries[];
