#include "stacks/jit_symbols.h"

#include "base/thread.h"
#include "stacks/jit_processes.h"
#include "stacks/named_location.h"
#include "tables/frame.h"

#include <pthread.h>
#include <signal.h>

/* After this, a map is taken to be on a file system that hangs. */
#define ANSWER_WAIT_US (10 * G_TIME_SPAN_SECOND)
#define MAX_INBOX_PIDS 4096

struct question {
    uint32_t pid;
    uint64_t *runtime_pcs; /* NULL unless it awaits its answer */
    size_t count;
    GArray *names;
};

struct jit_symbols {
    bool past;
    int64_t period_us;
    GMutex lock; /* for the rest; never held while blocking */
    GCond changed;
    GThread *thread;

    GHashTable *inbox; /* PID to the set of its runtime pcs, since the last poll */
    int64_t inbox_since_us;
    uint32_t recent_pids[256];
    bool urgent; /* there is a question, or a new process that may not last until the next poll */
    struct question question;
    bool closing;
};

static GHashTable *inbox_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
}

static void destroy(void *data)
{
    struct jit_symbols *symbols = data;
    g_clear_pointer(&symbols->question.names, g_array_unref);
    g_free(symbols->question.runtime_pcs);
    g_hash_table_unref(symbols->inbox);
    g_cond_clear(&symbols->changed);
    g_mutex_clear(&symbols->lock);
}

/* Sleeps for as long as there is nothing to follow. False when it is time to close. */
static bool await_turn(struct jit_symbols *symbols, bool polls)
{
    LOCK_SCOPE(&symbols->lock);
    while (!polls && !symbols->urgent && g_hash_table_size(symbols->inbox) == 0)
        g_cond_wait(&symbols->changed, &symbols->lock);
    int64_t deadline_us = g_get_monotonic_time() + symbols->period_us;
    while (!symbols->urgent && g_cond_wait_until(&symbols->changed, &symbols->lock, deadline_us))
        continue;
    symbols->urgent = false;
    return !symbols->closing;
}

static void take_turn(struct jit_symbols *symbols, struct jit_processes *processes)
{
    g_mutex_lock(&symbols->lock);
    g_autoptr(GHashTable) inbox = symbols->inbox;
    symbols->inbox = inbox_new();
    struct moment when = {symbols->inbox_since_us - 2 * symbols->period_us, g_get_monotonic_time()};
    struct question question = symbols->question;
    g_mutex_unlock(&symbols->lock);

    GHashTableIter each;
    void *pid, *runtime_pcs;
    g_hash_table_iter_init(&each, inbox);
    while (g_hash_table_iter_next(&each, &pid, &runtime_pcs))
        jit_processes_note(processes, GPOINTER_TO_UINT(pid), runtime_pcs, when);
    if (!question.runtime_pcs)
        return;

    GArray *names =
        jit_processes_take_names(processes, question.pid, question.runtime_pcs, question.count);
    g_free(question.runtime_pcs);
    LOCK_SCOPE(&symbols->lock);
    symbols->question = (struct question){.names = names};
    g_cond_broadcast(&symbols->changed);
}

static void *follow_processes(void *context)
{
    struct jit_symbols *symbols = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);

    struct jit_processes *processes = jit_processes_new(false);
    for (bool polls = false; await_turn(symbols, polls); polls = jit_processes_poll(processes))
        take_turn(symbols, processes);
    jit_processes_free(processes);
    g_atomic_rc_box_release_full(symbols, destroy);
    return NULL;
}

struct jit_symbols *jit_symbols_new(int period_ms)
{
    struct jit_symbols *symbols = g_atomic_rc_box_new0(struct jit_symbols);
    symbols->period_us = period_ms * G_TIME_SPAN_MILLISECOND;
    g_mutex_init(&symbols->lock);
    g_cond_init(&symbols->changed);
    symbols->inbox = inbox_new();
    return symbols;
}

struct jit_symbols *jit_symbols_new_past(void)
{
    struct jit_symbols *symbols = jit_symbols_new(0);
    symbols->past = true;
    return symbols;
}

/* The thread may be stuck, so it is not joined. It has a reference of its own. */
void jit_symbols_free(struct jit_symbols *symbols)
{
    g_mutex_lock(&symbols->lock);
    symbols->closing = symbols->urgent = true;
    g_cond_broadcast(&symbols->changed);
    g_clear_pointer(&symbols->thread, g_thread_unref);
    g_mutex_unlock(&symbols->lock);
    g_atomic_rc_box_release_full(symbols, destroy);
}

/* Under the lock. Where tasks are short, each later call tries again. */
static bool ensure_thread(struct jit_symbols *symbols, bool may_wait)
{
    if (symbols->thread)
        return true;
    symbols->thread = (may_wait ? thread_start : g_thread_try_new)(
        "perf-maps", follow_processes, g_atomic_rc_box_acquire(symbols), NULL);
    if (!symbols->thread)
        g_atomic_rc_box_release(symbols);
    return symbols->thread;
}

static GHashTable *add_to_inbox(struct jit_symbols *symbols, uint32_t pid)
{
    if (g_hash_table_size(symbols->inbox) == 0)
        symbols->inbox_since_us = g_get_monotonic_time();
    GHashTable *runtime_pcs = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(symbols->inbox, GUINT_TO_POINTER(pid), runtime_pcs);

    uint32_t *recent = &symbols->recent_pids[pid % G_N_ELEMENTS(symbols->recent_pids)];
    symbols->urgent |= *recent != pid;
    *recent = pid;
    g_cond_broadcast(&symbols->changed);
    return runtime_pcs;
}

void jit_symbols_watch(struct jit_symbols *symbols, uint32_t pid, const uint64_t *frames,
                       uint32_t depth)
{
    if (symbols->past)
        return;
    LOCK_SCOPE(&symbols->lock);
    GHashTable *runtime_pcs = g_hash_table_lookup(symbols->inbox, GUINT_TO_POINTER(pid));
    if (!runtime_pcs && g_hash_table_size(symbols->inbox) >= MAX_INBOX_PIDS)
        return;
    runtime_pcs = runtime_pcs ?: add_to_inbox(symbols, pid);
    ensure_thread(symbols, false);
    for (uint32_t i = 0; i < depth && g_hash_table_size(runtime_pcs) < JIT_MAX_SIGHTINGS; i++)
        if (frame_kind(frames[i]) == FRAME_JIT)
            g_hash_table_add(runtime_pcs, GSIZE_TO_POINTER(frame_value(frames[i])));
}

/* NULL if the thread does not answer in time, or has yet to answer an earlier question. */
static GArray *ask(struct jit_symbols *symbols, uint32_t pid, const uint64_t *runtime_pcs,
                   size_t count)
{
    if (symbols->past) {
        struct jit_processes *processes = jit_processes_new(true);
        GArray *names = jit_processes_take_names(processes, pid, runtime_pcs, count);
        jit_processes_free(processes);
        return names;
    }
    LOCK_SCOPE(&symbols->lock);
    struct question *question = &symbols->question;
    if (!ensure_thread(symbols, true) || question->runtime_pcs)
        return NULL;
    g_clear_pointer(&question->names, g_array_unref);
    *question = (struct question){.pid = pid,
                                  .runtime_pcs = g_memdup2(runtime_pcs, count * sizeof(uint64_t)),
                                  .count = count};
    symbols->urgent = true;
    g_cond_broadcast(&symbols->changed);

    int64_t deadline_us = g_get_monotonic_time() + ANSWER_WAIT_US;
    while (question->runtime_pcs &&
           g_cond_wait_until(&symbols->changed, &symbols->lock, deadline_us))
        continue;
    return g_steal_pointer(&question->names);
}

uint32_t jit_symbols_mapping(struct profile *profile)
{
    return profile_share_mapping(
        profile, &(struct profile_mapping){.path = profile_intern(profile, PERF_MAP_PATH),
                                           .kind = CODE_JIT});
}

void jit_symbols_name(struct jit_symbols *symbols, struct profile *profile, uint32_t pid,
                      const uint64_t *runtime_pcs, size_t count, uint32_t *locations)
{
    g_autoptr(GArray) names = symbols ? ask(symbols, pid, runtime_pcs, count) : NULL;
    uint32_t mapping = jit_symbols_mapping(profile);
    for (size_t i = 0; i < count; i++) {
        const struct jit_name *name = names ? &g_array_index(names, struct jit_name, i) : NULL;
        if (!name || !name->text) {
            locations[i] = named_location_add_unknown(profile, mapping, "unknown JIT code");
            continue;
        }
        uint32_t location = named_location_add(
            profile, mapping, named_location_pseudo_address(name->text), name->text);
        locations[i] =
            profile_mark_location(profile, location, name->is_in_doubt ? LOCATION_GUESSED : 0);
    }
}
