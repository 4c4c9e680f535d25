/*
 * Answers without a worker, for a binary that has nothing to parse.
 *
 * Most of a machine's binaries are stripped C with no debug file. Their answers are a bounded
 * search of their saved names, which costs a fraction of starting a worker.
 */
#pragma once

#include "symbols/symbol_session.h"

/* As symbol_session_lookup(). False, having visited nothing, if the queries need a worker. */
bool symtab_lookup(struct symbol_run *run, const struct symbol_subject *subject,
                   const struct symbol_query *queries, size_t count, answer_visitor visit,
                   void *context);
