/* The source text that a page holds: only the lines that are in its stacks, and a few around each.
 */
#pragma once

#include "report/formats/html_block.h"
#include "report/source_folder.h"

struct excerpts;

/* Borrows @folder. */
struct excerpts *excerpts_new(struct source_folder *folder);
void excerpts_free(struct excerpts *excerpts);
AUTOPTR_DEFINE(excerpts, excerpts_free)

/* @name is the capture's for the file. */
void excerpts_add(struct excerpts *excerpts, const char *name, uint32_t line);
/* Writes the block `source`, which marks the files that have changed since @recorded_ns. */
void excerpts_write(const struct excerpts *excerpts, FILE *page, int64_t recorded_ns);
