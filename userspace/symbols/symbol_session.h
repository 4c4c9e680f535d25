/*
 * The symbolizer for one binary: a resolver in a worker of its own, and the finding of the files
 * that it asks for. Profiles (symbolize.h) and `unspool addr2line` both come here.
 */
#pragma once

#include "symbols/answers.h"
#include "symbols/finder.h"

enum session_flag {
    SESSION_NAMES_ONLY = 1,
    SESSION_KEEP_MANGLED = 2,
};

struct symbol_session;

/* @run and @subject must outlive it. */
struct symbol_session *symbol_session_open(struct symbol_run *run,
                                           const struct symbol_subject *subject, unsigned flags,
                                           GError **error);
void symbol_session_close(struct symbol_session *session);
AUTOPTR_DEFINE(symbol_session, symbol_session_close)

/*
 * Visits, in any order, each query about which anything is known. @queries are in order of address,
 * at most MAX_BATCH_QUERIES. The frames' strings last until the next call. After a failure, which
 * leaves the answers so far standing, the session can only be closed.
 */
bool symbol_session_lookup(struct symbol_session *session, const struct symbol_query *queries,
                           size_t count, answer_visitor visit, void *context, GError **error);
