/*
 * Debug files and binaries from a debuginfod server, only when the user names one.
 *
 * libdebuginfod runs in a network worker, and is loaded there, so that no other command pays for
 * linking curl. It keeps its downloads in a folder of the cache, and drops those unused for a week.
 */
#pragma once

#include "symbols/run.h"
#include "symbols/unpacked.h"

/* The server's file, unchecked, or -1. After one failure to reach it, the run asks no more. */
int download_debug_file(struct symbol_run *run, const struct build_id *build_id);
int download_binary(struct symbol_run *run, const struct build_id *build_id);
