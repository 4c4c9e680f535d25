#include "stacks/jit_symbols.h"

#include "stacks/named_location.h"
#include "stacks/perf_map.h"
#include "stacks/perf_map_file.h"
#include "tables/frame.h"

#include <pthread.h>
#include <signal.h>

/* A process's last samples may have to wait for a table. */
#define LAST_SAMPLES_US (2 * G_USEC_PER_SEC)
#define IDLE_US (60 * G_USEC_PER_SEC)
/* Each takes three descriptors. The others' maps are read only if they last until naming. */
#define MAX_HELD_FILES 128
#define MAX_SIGHTINGS (1 << 18)

/* When a sample was taken is known only this well. */
struct moment {
    int64_t earliest_us;
    int64_t latest_us;
};

struct sighting {
    struct moment first, last;
    char *name;
    bool answered;   /* for every sample so far */
    bool was_sought; /* if so, another answer means that the PID was reused */
};

struct process {
    uint32_t pid;
    GHashTable *sightings; /* runtime pc to struct sighting */
    struct perf_map_file *file;
    int64_t seen_us;
    int64_t gone_us; /* 0 while the file's process lives */
};

struct jit_symbols {
    int64_t period_us;

    /* Never held while blocking. */
    GMutex inbox_lock;
    GCond wake;
    GHashTable *inbox; /* PID to the set of its runtime pcs, since the last poll */
    int64_t inbox_since_us;
    uint32_t recent_pids[256];
    bool urgent; /* a process is new, and may not last until the next poll */
    bool closing;
    GThread *thread;

    GMutex lock;
    GHashTable *processes; /* PID to struct process */
    size_t sighting_count;
    size_t file_count;
};

static void sighting_free(void *data)
{
    struct sighting *sighting = data;
    g_free(sighting->name);
    g_free(sighting);
}

static void process_free(void *data)
{
    struct process *process = data;
    g_hash_table_unref(process->sightings);
    g_clear_pointer(&process->file, perf_map_file_close);
    g_free(process);
}

static struct process *find_process(struct jit_symbols *symbols, uint32_t pid)
{
    struct process *process = g_hash_table_lookup(symbols->processes, GUINT_TO_POINTER(pid));
    if (!process) {
        process = g_new0(struct process, 1);
        process->pid = pid;
        process->sightings = g_hash_table_new_full(NULL, NULL, NULL, sighting_free);
        g_hash_table_insert(symbols->processes, GUINT_TO_POINTER(pid), process);
    }
    return process;
}

static void sight(struct jit_symbols *symbols, struct process *process, void *runtime_pc,
                  struct moment when)
{
    struct sighting *sighting = g_hash_table_lookup(process->sightings, runtime_pc);
    if (!sighting) {
        sighting = g_new0(struct sighting, 1);
        sighting->first = when;
        g_hash_table_insert(process->sightings, runtime_pc, sighting);
        symbols->sighting_count++;
    }
    sighting->last = when;
    sighting->answered = false;
}

/*
 * New code is often sampled at once, too soon to tell by time alone that the sample was not of the
 * code before it. But freed code has not run for a while, so an address that was first seen just as
 * a line was written, and again well after, belongs to that line.
 */
static uint64_t size_before_sighting(const struct perf_map_file *file,
                                     const struct sighting *sighting)
{
    uint64_t before_first = perf_map_file_size_before(file, sighting->first.earliest_us);
    uint64_t after_first = perf_map_file_size_after(file, sighting->first.latest_us);
    uint64_t before_last = perf_map_file_size_before(file, sighting->last.earliest_us);
    return MAX(before_first, MIN(after_first, before_last));
}

/* Answers every open question about @process from its file. */
static void search_map(struct process *process)
{
    perf_map_file_poll(process->file);
    g_autoptr(GArray) queries = g_array_new(false, false, sizeof(struct perf_map_query));
    GHashTableIter each;
    void *runtime_pc;
    struct sighting *sighting;
    g_hash_table_iter_init(&each, process->sightings);
    while (g_hash_table_iter_next(&each, &runtime_pc, (void **)&sighting)) {
        struct perf_map_query query = {
            .runtime_pc = GPOINTER_TO_SIZE(runtime_pc),
            .size_before = size_before_sighting(process->file, sighting),
            .size_after = perf_map_file_size_after(process->file, sighting->last.latest_us),
        };
        if (!sighting->answered)
            g_array_append_val(queries, query);
    }

    perf_map_search(perf_map_file_fd(process->file), (void *)queries->data, queries->len);
    for (unsigned i = 0; i < queries->len; i++) {
        struct perf_map_query *query = &g_array_index(queries, struct perf_map_query, i);
        sighting = g_hash_table_lookup(process->sightings, GSIZE_TO_POINTER(query->runtime_pc));
        if (sighting->was_sought && g_strcmp0(sighting->name, query->name) != 0)
            g_clear_pointer(&query->name, g_free);
        g_free(sighting->name);
        sighting->name = query->name;
        sighting->answered = sighting->was_sought = true;
    }
}

static void release_file(struct jit_symbols *symbols, struct process *process)
{
    if (!process->file)
        return;
    search_map(process);
    g_clear_pointer(&process->file, perf_map_file_close);
    symbols->file_count--;
}

/* A file that was held before is an earlier process's, whose PID has been reused. */
static void hold_file(struct jit_symbols *symbols, struct process *process)
{
    struct perf_map_file *file = perf_map_file_open(process->pid, process->seen_us);
    if (!file)
        return;
    release_file(symbols, process);
    process->file = file;
    process->gone_us = 0;
    symbols->file_count++;
}

static GHashTable *inbox_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
}

static void read_inbox(struct jit_symbols *symbols)
{
    g_mutex_lock(&symbols->inbox_lock);
    g_autoptr(GHashTable) inbox = symbols->inbox;
    struct moment when = {.earliest_us = symbols->inbox_since_us - 2 * symbols->period_us};
    symbols->inbox = inbox_new();
    symbols->urgent = false;
    g_mutex_unlock(&symbols->inbox_lock);

    when.latest_us = g_get_monotonic_time();
    GHashTableIter each_pid, each_pc;
    void *pid, *runtime_pcs, *runtime_pc;
    g_hash_table_iter_init(&each_pid, inbox);
    while (g_hash_table_iter_next(&each_pid, &pid, &runtime_pcs)) {
        struct process *process = find_process(symbols, GPOINTER_TO_UINT(pid));
        process->seen_us = when.latest_us;
        if (process->file ? process->gone_us != 0 : symbols->file_count < MAX_HELD_FILES)
            hold_file(symbols, process);
        g_hash_table_iter_init(&each_pc, runtime_pcs);
        while (symbols->sighting_count < MAX_SIGHTINGS &&
               g_hash_table_iter_next(&each_pc, &runtime_pc, NULL))
            sight(symbols, process, runtime_pc, when);
    }
}

/* True once the process can be forgotten. */
static gboolean poll_process(void *pid G_GNUC_UNUSED, void *value, void *context)
{
    struct jit_symbols *symbols = context;
    struct process *process = value;
    int64_t now_us = g_get_monotonic_time();
    if (process->file && !process->gone_us && !perf_map_file_poll(process->file))
        process->gone_us = now_us;

    bool expired = process->gone_us && now_us - process->gone_us > LAST_SAMPLES_US;
    bool unused = g_hash_table_size(process->sightings) == 0;
    if (expired || (unused && now_us - process->seen_us > IDLE_US))
        release_file(symbols, process);
    return unused && !process->file;
}

/* Sleeps for as long as there is nothing to follow. False when it is time to close. */
static bool await_poll(struct jit_symbols *symbols, bool holds_files)
{
    g_mutex_lock(&symbols->inbox_lock);
    while (!holds_files && !symbols->closing && g_hash_table_size(symbols->inbox) == 0)
        g_cond_wait(&symbols->wake, &symbols->inbox_lock);
    int64_t deadline_us = g_get_monotonic_time() + symbols->period_us;
    while (!symbols->urgent && !symbols->closing &&
           g_cond_wait_until(&symbols->wake, &symbols->inbox_lock, deadline_us))
        continue;
    bool closing = symbols->closing;
    g_mutex_unlock(&symbols->inbox_lock);
    return !closing;
}

static void *follow_processes(void *context)
{
    struct jit_symbols *symbols = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);

    for (bool holds_files = false; await_poll(symbols, holds_files);) {
        g_mutex_lock(&symbols->lock);
        read_inbox(symbols);
        g_hash_table_foreach_remove(symbols->processes, poll_process, symbols);
        holds_files = symbols->file_count > 0;
        g_mutex_unlock(&symbols->lock);
    }
    return NULL;
}

struct jit_symbols *jit_symbols_new(int period_ms)
{
    struct jit_symbols *symbols = g_new0(struct jit_symbols, 1);
    symbols->period_us = period_ms * G_TIME_SPAN_MILLISECOND;
    g_mutex_init(&symbols->inbox_lock);
    g_mutex_init(&symbols->lock);
    g_cond_init(&symbols->wake);
    symbols->inbox = inbox_new();
    symbols->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    return symbols;
}

void jit_symbols_free(struct jit_symbols *symbols)
{
    g_mutex_lock(&symbols->inbox_lock);
    symbols->closing = true;
    g_cond_signal(&symbols->wake);
    g_mutex_unlock(&symbols->inbox_lock);
    g_clear_pointer(&symbols->thread, g_thread_join);

    g_hash_table_unref(symbols->processes);
    g_hash_table_unref(symbols->inbox);
    g_cond_clear(&symbols->wake);
    g_mutex_clear(&symbols->lock);
    g_mutex_clear(&symbols->inbox_lock);
    g_free(symbols);
}

void jit_symbols_watch(struct jit_symbols *symbols, uint32_t pid, const uint64_t *frames,
                       uint32_t depth)
{
    g_mutex_lock(&symbols->inbox_lock);
    GHashTable *runtime_pcs = g_hash_table_lookup(symbols->inbox, GUINT_TO_POINTER(pid));
    if (!runtime_pcs) {
        if (g_hash_table_size(symbols->inbox) == 0)
            symbols->inbox_since_us = g_get_monotonic_time();
        runtime_pcs = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(symbols->inbox, GUINT_TO_POINTER(pid), runtime_pcs);

        uint32_t *recent = &symbols->recent_pids[pid % G_N_ELEMENTS(symbols->recent_pids)];
        symbols->urgent |= *recent != pid;
        *recent = pid;
        if (!symbols->thread)
            symbols->thread = g_thread_new("perf-maps", follow_processes, symbols);
        g_cond_signal(&symbols->wake);
    }
    for (uint32_t i = 0; i < depth && g_hash_table_size(runtime_pcs) < MAX_SIGHTINGS; i++)
        if (frames[i] & FRAME_JIT)
            g_hash_table_add(runtime_pcs, GSIZE_TO_POINTER(frame_jit_runtime_pc(frames[i])));
    g_mutex_unlock(&symbols->inbox_lock);
}

static uint32_t find_mapping(struct profile *profile)
{
    struct profile_mapping jit = {.path = profile_intern(profile, "[jit]"), .kind = CODE_JIT};
    for (uint32_t i = profile->mappings->len; i-- > 0;)
        if (profile_mapping(profile, i)->kind == CODE_JIT)
            return i;
    return profile_add_mapping(profile, &jit);
}

/* Leaves an answered sighting for each of @runtime_pcs, if the map can still be read. */
static struct process *answer(struct jit_symbols *symbols, uint32_t pid,
                              const uint64_t *runtime_pcs, size_t count)
{
    const struct moment any_time = {0, G_MAXINT64};
    read_inbox(symbols);
    struct process *process = find_process(symbols, pid);
    for (size_t i = 0; i < count; i++)
        if (!g_hash_table_contains(process->sightings, GSIZE_TO_POINTER(runtime_pcs[i])))
            sight(symbols, process, GSIZE_TO_POINTER(runtime_pcs[i]), any_time);

    if (process->file) {
        search_map(process);
    } else {
        hold_file(symbols, process);
        release_file(symbols, process);
    }
    return process;
}

void jit_symbols_name(struct jit_symbols *symbols, struct profile *profile, uint32_t pid,
                      const uint64_t *runtime_pcs, size_t count, uint32_t *locations)
{
    autoptr(jit_symbols) none = symbols ? NULL : jit_symbols_new(0);
    symbols = symbols ?: none;
    uint32_t mapping = find_mapping(profile);

    g_mutex_lock(&symbols->lock);
    struct process *process = answer(symbols, pid, runtime_pcs, count);
    for (size_t i = 0; i < count; i++) {
        void *runtime_pc = GSIZE_TO_POINTER(runtime_pcs[i]);
        const struct sighting *sighting = g_hash_table_lookup(process->sightings, runtime_pc);
        const char *name = sighting ? sighting->name : NULL;
        locations[i] =
            name ? named_location_add(profile, mapping, named_location_pseudo_address(name), name)
                 : named_location_add_unknown(profile, mapping, "unknown JIT code");
        symbols->sighting_count -= g_hash_table_remove(process->sightings, runtime_pc);
    }
    if (!process->file && g_hash_table_size(process->sightings) == 0)
        g_hash_table_remove(symbols->processes, GUINT_TO_POINTER(pid));
    g_mutex_unlock(&symbols->lock);
}
