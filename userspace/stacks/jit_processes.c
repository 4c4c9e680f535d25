#include "stacks/jit_processes.h"

#include "base/scope.h"
#include "stacks/perf_map.h"
#include "stacks/perf_map_file.h"

/* A process's last samples may have to wait for a table. */
#define LAST_SAMPLES_US (2 * G_TIME_SPAN_SECOND)
#define IDLE_US G_TIME_SPAN_MINUTE
/* Each takes three descriptors. The others' maps are read only if they last until naming. */
#define MAX_HELD_FILES 128
/* A map that will go with its process is searched at every poll, while it is this small. */
#define MAX_EARLY_MAP_BYTES (4 << 20)

struct sighting {
    struct moment first, last;
    struct jit_name name;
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

struct jit_processes {
    bool past;
    GHashTable *by_pid; /* struct process */
    size_t sighting_count;
    size_t file_count;
};

static void name_clear(void *name)
{
    g_free(((struct jit_name *)name)->text);
}

static void sighting_free(void *data)
{
    struct sighting *sighting = data;
    name_clear(&sighting->name);
    g_free(sighting);
}

static void process_free(void *data)
{
    struct process *process = data;
    g_hash_table_unref(process->sightings);
    g_clear_pointer(&process->file, perf_map_file_close);
    g_free(process);
}

static struct process *find_process(struct jit_processes *processes, uint32_t pid)
{
    struct process *process = g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(pid));
    if (!process) {
        process = g_new0(struct process, 1);
        process->pid = pid;
        process->sightings = g_hash_table_new_full(NULL, NULL, NULL, sighting_free);
        g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(pid), process);
    }
    return process;
}

static void sight(struct jit_processes *processes, struct process *process, void *runtime_pc,
                  struct moment when)
{
    struct sighting *sighting = g_hash_table_lookup(process->sightings, runtime_pc);
    if (!sighting) {
        sighting = g_new0(struct sighting, 1);
        sighting->first = when;
        g_hash_table_insert(process->sightings, runtime_pc, sighting);
        processes->sighting_count++;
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

    autofd int map = queries->len ? perf_map_file_open_map(process->file) : -1;
    bool is_fleeting = perf_map_file_is_fleeting(process->file);
    if (map < 0 && is_fleeting) {
        /* The map went with its process, and may have given these addresses to other code. */
        g_hash_table_iter_init(&each, process->sightings);
        while (g_hash_table_iter_next(&each, NULL, (void **)&sighting))
            sighting->name.is_in_doubt |= !sighting->answered;
        return;
    }
    perf_map_search(map, (void *)queries->data, queries->len);
    for (unsigned i = 0; i < queries->len; i++) {
        struct perf_map_query *query = &g_array_index(queries, struct perf_map_query, i);
        sighting = g_hash_table_lookup(process->sightings, GSIZE_TO_POINTER(query->runtime_pc));
        /* Its line may be yet to come. */
        if (is_fleeting && !sighting->was_sought && !query->name)
            continue;
        if (sighting->was_sought && g_strcmp0(sighting->name.text, query->name) != 0)
            g_clear_pointer(&query->name, g_free);
        name_clear(&sighting->name);
        sighting->name = (struct jit_name){query->name, query->is_snapshot};
        sighting->answered = sighting->was_sought = true;
    }
}

static void release_file(struct jit_processes *processes, struct process *process)
{
    if (!process->file)
        return;
    search_map(process);
    g_clear_pointer(&process->file, perf_map_file_close);
    processes->file_count--;
}

/* A file that was held before is an earlier process's, whose PID has been reused. */
static void hold_file(struct jit_processes *processes, struct process *process)
{
    struct perf_map_file *file = processes->past
                                     ? perf_map_file_open_left(process->pid)
                                     : perf_map_file_open(process->pid, process->seen_us);
    if (!file)
        return;
    release_file(processes, process);
    process->file = file;
    process->gone_us = 0;
    processes->file_count++;
}

struct jit_processes *jit_processes_new(bool past)
{
    struct jit_processes *processes = g_new0(struct jit_processes, 1);
    processes->past = past;
    processes->by_pid = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    return processes;
}

void jit_processes_free(struct jit_processes *processes)
{
    g_hash_table_unref(processes->by_pid);
    g_free(processes);
}

void jit_processes_note(struct jit_processes *processes, uint32_t pid, GHashTable *runtime_pcs,
                        struct moment when)
{
    struct process *process = find_process(processes, pid);
    process->seen_us = when.latest_us;
    if (process->file ? process->gone_us != 0 : processes->file_count < MAX_HELD_FILES)
        hold_file(processes, process);

    GHashTableIter each;
    void *runtime_pc;
    g_hash_table_iter_init(&each, runtime_pcs);
    while (processes->sighting_count < JIT_MAX_SIGHTINGS &&
           g_hash_table_iter_next(&each, &runtime_pc, NULL))
        sight(processes, process, runtime_pc, when);
}

/* True once the process can be forgotten. */
static gboolean poll_process(void *pid G_GNUC_UNUSED, void *value, void *context)
{
    struct jit_processes *processes = context;
    struct process *process = value;
    int64_t now_us = g_get_monotonic_time();
    if (process->file && !process->gone_us && !perf_map_file_poll(process->file))
        process->gone_us = now_us;
    if (process->file && !process->gone_us && perf_map_file_is_fleeting(process->file) &&
        perf_map_file_size_after(process->file, now_us) <= MAX_EARLY_MAP_BYTES)
        search_map(process);

    bool expired = process->gone_us && now_us - process->gone_us > LAST_SAMPLES_US;
    bool unused = g_hash_table_size(process->sightings) == 0;
    if (expired || (unused && now_us - process->seen_us > IDLE_US))
        release_file(processes, process);
    return unused && !process->file;
}

bool jit_processes_poll(struct jit_processes *processes)
{
    g_hash_table_foreach_remove(processes->by_pid, poll_process, processes);
    return processes->file_count > 0;
}

GArray *jit_processes_take_names(struct jit_processes *processes, uint32_t pid,
                                 const uint64_t *runtime_pcs, size_t count)
{
    const struct moment any_time = {0, G_MAXINT64};
    struct process *process = find_process(processes, pid);
    for (size_t i = 0; i < count; i++)
        if (!g_hash_table_contains(process->sightings, GSIZE_TO_POINTER(runtime_pcs[i])))
            sight(processes, process, GSIZE_TO_POINTER(runtime_pcs[i]), any_time);

    if (process->file) {
        search_map(process);
    } else {
        hold_file(processes, process);
        release_file(processes, process);
    }

    GArray *names = g_array_sized_new(false, false, sizeof(struct jit_name), (unsigned)count);
    g_array_set_clear_func(names, name_clear);
    for (size_t i = 0; i < count; i++) {
        void *runtime_pc = GSIZE_TO_POINTER(runtime_pcs[i]);
        struct sighting *sighting = g_hash_table_lookup(process->sightings, runtime_pc);
        struct jit_name name = {0};
        if (sighting)
            name = (struct jit_name){g_steal_pointer(&sighting->name.text),
                                     sighting->name.is_in_doubt};
        g_array_append_val(names, name);
        processes->sighting_count -= g_hash_table_remove(process->sightings, runtime_pc);
    }
    return names;
}
