#include "symbols/symbol_session.h"

#include "binaries/binary.h"

/* A batch's time, apart from finding and unpacking files. Real ones take a hundredth of it. */
#define BATCH_SECONDS 30
#define QUERY_US 2000
/* The budget is kept by the resolver. This is the backstop. */
#define HEAP_SLACK_BYTES (256 << 20)

struct symbol_session {
    struct symbol_run *run;
    struct finder *finder;
    struct channel *resolver;
    struct answer_reader *answers;
    bool names_only;
};

struct symbol_session *symbol_session_open(struct symbol_run *run,
                                           const struct symbol_subject *subject, unsigned flags,
                                           GError **error)
{
    struct resolver_setup setup = {run_memory_bytes(run), subject->assumed_code,
                                   flags & SESSION_NAMES_ONLY, flags & SESSION_KEEP_MANGLED};
    struct worker_limits limits = {setup.memory_bytes + HEAP_SLACK_BYTES, BATCH_SECONDS,
                                   .network = false};
    autoptr(symbol_session) session = g_new(struct symbol_session, 1);
    *session = (struct symbol_session){run, finder_new(run, subject),
                                       worker_start(resolver_main, &limits, error), NULL,
                                       setup.names_only};
    /* Without its saved names, the resolver asks for the binary's file. */
    autofd int names = subject->binary ? binary_open_names(subject->binary, NULL) : -1;
    if (!session->resolver || !channel_send(session->resolver, &setup, sizeof setup, names, error))
        return NULL;
    return g_steal_pointer(&session);
}

void symbol_session_close(struct symbol_session *session)
{
    g_clear_pointer(&session->resolver, channel_close);
    g_clear_pointer(&session->answers, answer_reader_free);
    finder_free(session->finder);
    g_free(session);
}

static bool supply_file(struct symbol_session *session, GBytes *message, GError **error)
{
    if (g_bytes_get_size(message) != sizeof(struct file_request))
        return fail(error, "the worker's request is malformed");
    autoptr(debug_file) file = NULL;
    return finder_find(session->finder, g_bytes_get_data(message, NULL), &file, error) &&
           channel_send(session->resolver, "", 0, file ? file->elf_fd : -1, error) &&
           (!file || channel_send(session->resolver, "", 0, file->unpacked_fd, error));
}

bool symbol_session_lookup(struct symbol_session *session, const struct symbol_query *queries,
                           size_t count, answer_visitor visit, void *context, GError **error)
{
    g_clear_pointer(&session->answers, answer_reader_free);
    session->answers = answer_reader_new(count);
    if (!channel_send(session->resolver, queries, count * sizeof *queries, -1, error))
        return false;

    struct patience patience = {(int64_t)BATCH_SECONDS * G_USEC_PER_SEC + (int64_t)count * QUERY_US,
                                !session->names_only};
    /* One of each role, and a .dwo file for each query. */
    size_t files_allowed = ROLE_DWO + count;
    for (uint64_t kind = RESOLVER_ANSWERS; kind != RESOLVER_DONE;) {
        session->run->activity = "finding names";
        session->run->percent = answer_reader_percent(session->answers);
        g_autoptr(GBytes) message = run_receive(session->run, session->resolver,
                                                MAX_RESOLVER_MESSAGE_BYTES, NULL, &patience, error);
        if (!message)
            return false;
        struct cursor bytes = cursor_over(span_of_bytes(message));
        kind = cursor_u32(&bytes);
        if (kind == RESOLVER_WANTS_FILE && files_allowed-- == 0)
            return fail(error, "the worker asked for too many files");
        if (kind == RESOLVER_STALE_DWO)
            finder_report_stale_dwo(session->finder);
        else if (kind == RESOLVER_WANTS_FILE
                     ? !supply_file(session, message, error)
                     : !answer_reader_read(session->answers, bytes, visit, context, error))
            return false;
    }
    return true;
}
