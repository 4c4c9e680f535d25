/*
 * The files that the user pointed at: each --debug-file, and everything under each --debug-dir.
 * They are told apart by build ID, whatever they are called.
 */
#pragma once

#include "symbols/run.h"
#include "symbols/unpacked.h"

struct catalog_entry {
    char *path;
    struct build_id build_id;
    bool has_code;    /* it is a binary, not a separate debug file */
    bool is_explicit; /* a --debug-file */
    bool is_wanted;
};

/* struct catalog_entry: every ELF file, explicit ones first. Made on the first call. */
const GArray *catalog_entries(struct symbol_run *run);
/* Marks the files with a build ID that was met as wanted. */
void catalog_note(struct symbol_run *run, const char *build_id);
/* Says which --debug-file was never wanted. */
void catalog_report_unused(struct symbol_run *run);
