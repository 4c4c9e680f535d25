#include "sampler/target_process.h"

#include <dlfcn.h>
#include <elf.h>
#include <signal.h>

/* By then a dynamic loader has mapped the libraries. */
#define LOADING_US (G_TIME_SPAN_SECOND / 2)
/* Passing over so many adds about a tenth to a hit. */
#define MANY_THREADS 16
#define NO_ALLOCATOR "none of its files has a symbol for malloc, as in a stripped static program"

struct target_process *target_process_new(struct probing *probing, pid_t pid)
{
    struct target_process *process = g_new(struct target_process, 1);
    *process = (struct target_process){.probing = probing,
                                       .pid = pid,
                                       .attachments = attachments_new(&probing->attacher, pid),
                                       .seen = g_hash_table_new(NULL, NULL),
                                       .due_us = INT64_MAX};
    return process;
}

void target_process_free(struct target_process *process)
{
    process->probing->extra_threads -= process->extra_threads;
    attachments_free(process->attachments);
    g_hash_table_unref(process->seen);
    g_free(process);
}

uint64_t target_process_cpu_ns(const struct target_process *process)
{
    clockid_t clock;
    return clock_getcpuclockid(process->pid, &clock) == 0 ? cpu_clock_ns(clock) : 0;
}

void target_process_refuse(struct target_process *process, const char *name, const char *reason)
{
    probe_failures_add(&process->probing->failures, process->pid, name, reason);
    attachments_drop(process->attachments, NULL);
    process->is_refused = true;
    process->is_late = false;
}

bool target_process_want_named(struct target_process *process)
{
    const struct probing *probing = process->probing;
    bool lacks = false;
    for (guint i = 0; !probing->seeks_allocators && i < probing->files->len; i++) {
        struct probed_file *file = probing->files->pdata[i];
        if (!file->is_wide || probing->is_narrowed)
            lacks |= attachments_want(process->attachments, file);
    }
    return lacks;
}

void target_process_begin_lateness(struct target_process *process)
{
    if (!process->is_late)
        process->late_from_cpu_ns = target_process_cpu_ns(process);
    process->is_late = true;
}

void target_process_end_lateness(struct target_process *process, uint64_t cpu_ns)
{
    if (process->is_late && cpu_ns > process->late_from_cpu_ns) {
        process->probing->late_processes++;
        process->probing->late_cpu_ns += cpu_ns - process->late_from_cpu_ns;
        process->late_from_cpu_ns = cpu_ns;
    }
    process->is_late = false;
}

void target_process_attach(struct target_process *process)
{
    g_autoptr(GError) error = NULL;
    /* If it has gone, its exit will tell how late it was. */
    if (!attachments_complete(process->attachments, &error)) {
        if (errno != ESRCH)
            target_process_refuse(process, NULL, error->message);
    } else if (process->is_late) {
        uint64_t cpu_ns = target_process_cpu_ns(process);
        if (cpu_ns || kill(process->pid, 0) == 0)
            target_process_end_lateness(process, cpu_ns);
    }
}

/* True if the file has an allocator. */
static bool meet_file(struct target_process *process, struct probed_file *file, const char *name)
{
    if (!file || process->is_refused)
        return false;
    if (file->refusal)
        target_process_refuse(process, name, file->refusal->message);
    else if (attachments_want(process->attachments, file))
        process->is_late |= process->probing->has_started;
    return has_sites(file);
}

static struct probed_file *file_of(struct target_process *process,
                                   const struct code_mapping *mapping)
{
    void *identity = GSIZE_TO_POINTER(mapping->identity);
    struct probed_file *file = g_hash_table_lookup(process->seen, identity);
    if ((!file || is_released(file)) &&
        (file = probed_files_mapped(process->probing->files, mapping)))
        g_hash_table_insert(process->seen, identity, file);
    return file;
}

static void get_ahead_of_threads(struct target_process *process)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", process->pid);
    struct stat folder;
    uint64_t elsewhere = process->probing->extra_threads - process->extra_threads;
    /* It has a link for each thread, and two more. */
    process->extra_threads = stat(path, &folder) == 0 ? MAX(folder.st_nlink, 3) - 3 : 0;
    process->probing->extra_threads = elsewhere + process->extra_threads;
    if (elsewhere >= MANY_THREADS)
        attachments_renew(process->attachments);
}

static void seek_allocators(struct target_process *process)
{
    g_autoptr(GArray) array = code_mappings_of(process->pid);
    const struct code_mapping *mappings = (const void *)array->data;
    bool is_loading = !array->len, has_allocator = false;
    for (guint i = 0; i < array->len; i++)
        is_loading |=
            mappings[i].is_loader && g_get_monotonic_time() - process->began_us < LOADING_US;
    if (!is_loading)
        attachments_unmap_all(process->attachments);
    for (guint i = 0; i < array->len && !process->is_refused; i++)
        has_allocator |= meet_file(process, file_of(process, &mappings[i]), NULL);
    if (!is_loading)
        get_ahead_of_threads(process);
    /* One that ended meanwhile showed us no file. */
    if (!has_allocator && !process->is_refused && !is_loading &&
        access(mappings[0].link, F_OK) == 0)
        probe_failures_add(&process->probing->failures, process->pid, NULL, NO_ALLOCATOR);
}

void target_process_look(struct target_process *process)
{
    if (process->probing->seeks_allocators && !process->is_refused)
        seek_allocators(process);
    target_process_attach(process);
}

static bool is_elf(const char *path)
{
    g_autoptr(FILE) file = fopen(path, "re");
    char magic[SELFMAG];
    return file && fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

void target_process_expect(struct target_process *process, char **paths)
{
    struct probing *probing = process->probing;
    g_autofree char *name = g_path_get_basename(paths[0]);
    bool has_allocator = false;
    for (char **path = paths; *path; path++)
        has_allocator |= meet_file(process, probed_files_allocator(probing->files, *path), name);
    if (!has_allocator && !process->is_refused && !paths[1] && is_elf(paths[0]))
        probe_failures_add(&probing->failures, process->pid, name, NO_ALLOCATOR);

    /* A script's interpreter, or whatever else it goes on to run, most likely uses ours. */
    Dl_info libc;
    struct probed_file *ours = !process->is_refused && dladdr((void *)getpid, &libc)
                                   ? probed_files_allocator(probing->files, libc.dli_fname)
                                   : NULL;
    if (meet_file(process, ours, name))
        ours->is_ours = true;
}

static void begin_program(struct target_process *process, uint64_t kernel_ns)
{
    process->began_us = g_get_monotonic_time();
    process->began_kernel_ns = kernel_ns;
}

void target_process_forked(struct target_process *child, const struct target_process *parent,
                           uint64_t kernel_ns)
{
    begin_program(child, kernel_ns);
    if (parent) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, parent->seen);
        for (void *identity, *file; g_hash_table_iter_next(&each, &identity, &file);)
            g_hash_table_insert(child->seen, identity, file);
        child->is_refused = parent->is_refused;
        child->is_late = !attachments_inherit(child->attachments, parent->attachments, kernel_ns);
    }
    child->is_late |= target_process_want_named(child);
}

void target_process_execed(struct target_process *process, bool keeps_probes, uint64_t kernel_ns)
{
    begin_program(process, kernel_ns);
    if (!keeps_probes) {
        attachments_drop(process->attachments, NULL);
        attachments_free(process->attachments);
        process->attachments = attachments_new(&process->probing->attacher, process->pid);
    }
    g_hash_table_remove_all(process->seen);
    process->is_refused = false;
    if (!process->is_late)
        process->late_from_cpu_ns = target_process_cpu_ns(process);
    process->is_late |= target_process_want_named(process);
}
