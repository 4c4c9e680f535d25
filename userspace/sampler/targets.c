#include "sampler/targets.h"

#include "base/text.h"

#include <dlfcn.h>
#include <elf.h>
#include <signal.h>

#define FIRST_LOOK_US 500
#define LONGEST_LOOK_US (2 * G_TIME_SPAN_SECOND)
/* By then a dynamic loader has mapped the libraries. */
#define LOADING_US (G_TIME_SPAN_SECOND / 2)
#define MAX_TOLD 20

/*
 * Attaching holds up every fork on the machine, and detaching is slower still. Past this much CPU
 * time, or this backlog, children wait for their turn, and those that end first cost nothing.
 */
#define ATTACHING_SHARE 0.1
#define ATTACHING_BURST_US 200000
#define MAX_BACKLOG 256
#define TURN_US 100000

struct process {
    pid_t pid;
    GPtrArray *wanted; /* struct probed_file */
    guint attached;    /* the first so many of them */
    GArray *fds;
    GHashTable *seen; /* the identities of the files that it has been seen to map */
    bool has_allocator, is_refused;
    bool is_late; /* it has run since its fork, and has no probes yet */
    int64_t began_us, due_us;
    uint64_t first_cpu_ns;
};

struct targets {
    GPtrArray *files;
    bool seeks_allocators, is_narrowed, tells_errors;
    int program_fd;
    struct uprobe_closer *closer;
    GHashTable *processes; /* by PID */
    GHashTable *told;
    GError *error;
    int64_t due_us;
    double credit_us;
    int64_t credited_at_us;
    uint64_t spent_ns; /* the CPU time of the thread that follows the target, by then */
    uint64_t exited_cpu_ns, late_processes, late_cpu_ns;
};

static uint64_t cpu_ns_of(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? cpu_clock_ns(clock) : 0;
}

static struct process *find(const struct targets *targets, pid_t pid)
{
    return g_hash_table_lookup(targets->processes, GINT_TO_POINTER(pid));
}

static void detach(struct targets *targets, struct process *process)
{
    uprobe_closer_take(targets->closer, process->fds);
    process->attached = 0;
}

static void free_process(struct targets *targets, struct process *process)
{
    detach(targets, process);
    g_ptr_array_unref(process->wanted);
    g_array_unref(process->fds);
    g_hash_table_unref(process->seen);
    g_free(process);
}

static void forget(struct targets *targets, pid_t pid)
{
    struct process *process = find(targets, pid);
    if (process && g_hash_table_remove(targets->processes, GINT_TO_POINTER(pid)))
        free_process(targets, process);
}

/* Once for each name and reason. @name is NULL for the one that the process has now. */
static void tell(struct targets *targets, const struct process *process, const char *name,
                 const char *reason)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", process->pid), *present = NULL;
    if (!name && g_file_get_contents(path, &present, NULL, NULL))
        name = g_strchomp(present);
    name = name ?: "a process";
    if (g_hash_table_size(targets->told) >= MAX_TOLD ||
        !g_hash_table_add(targets->told, g_strdup_printf("%.15s%s", name, reason)))
        return;
    g_autoptr(GError) error = NULL;
    error_set(&error, UNSPOOL_ERROR_FAILED, "cannot probe %s%s (PID %d): %s",
              targets->seeks_allocators ? "the allocator of " : "", name, process->pid, reason);
    if (targets->tells_errors)
        notice("%s", error->message);
    else if (!targets->error)
        targets->error = g_steal_pointer(&error);
}

/* Some of an allocator's probes without the rest would give a wrong profile. */
static void refuse(struct targets *targets, struct process *process, const char *name,
                   const char *reason)
{
    tell(targets, process, name, reason);
    detach(targets, process);
    g_ptr_array_set_size(process->wanted, 0);
    process->is_refused = true;
    process->is_late = false;
}

static void want(struct process *process, struct probed_file *file)
{
    if (has_sites(file) && !g_ptr_array_find(process->wanted, file, NULL))
        g_ptr_array_add(process->wanted, file);
}

static void want_named_files(struct targets *targets, struct process *process)
{
    for (guint i = 0; !targets->seeks_allocators && i < targets->files->len; i++) {
        struct probed_file *file = targets->files->pdata[i];
        if (!file->is_wide || targets->is_narrowed)
            want(process, file);
    }
}

static void count_as_late(struct targets *targets, struct process *process, uint64_t cpu_ns)
{
    if (process->is_late && cpu_ns) {
        targets->late_processes++;
        targets->late_cpu_ns += cpu_ns;
    }
    process->is_late = false;
}

static void attach_wanted(struct targets *targets, struct process *process)
{
    bool is_alive = true;
    while (is_alive && process->attached < process->wanted->len) {
        const struct probed_file *file = process->wanted->pdata[process->attached++];
        struct uprobe_request request = probed_file_request(file, targets->program_fd);
        request.pid = process->pid;
        request.phase = file->is_wide ? PHASE_NARROWED : PHASE_ALWAYS;
        g_autoptr(GError) error = NULL;
        if (!probed_file_is_intact(file))
            refuse(targets, process, NULL, "a file was overwritten during the recording");
        else if (!uprobes_attach(&request, process->fds, &error) && (is_alive = errno != ESRCH))
            refuse(targets, process, NULL, error->message);
    }
    /* Or else its exit will tell. */
    uint64_t cpu_ns = process->is_late ? cpu_ns_of(process->pid) : 0;
    if (process->is_late && is_alive && (cpu_ns || kill(process->pid, 0) == 0))
        count_as_late(targets, process, cpu_ns);
}

static void meet_file(struct targets *targets, struct process *process, struct probed_file *file,
                      const char *name)
{
    if (file && file->refusal) {
        refuse(targets, process, name, file->refusal->message);
    } else if (file && !process->is_refused) {
        want(process, file);
        process->has_allocator |= has_sites(file);
    }
}

#define NO_ALLOCATOR "none of its files has a symbol for malloc, as in a stripped static program"

static void seek_allocators(struct targets *targets, struct process *process)
{
    g_autoptr(GArray) mappings = code_mappings_of(process->pid);
    bool is_loading = !mappings->len;
    guint known = process->wanted->len;
    for (guint i = 0; i < mappings->len && !process->is_refused; i++) {
        const struct code_mapping *mapping = &g_array_index(mappings, struct code_mapping, i);
        is_loading |= mapping->is_loader && g_get_monotonic_time() - process->began_us < LOADING_US;
        void *identity = GSIZE_TO_POINTER(mapping->identity);
        struct probed_file *file = g_hash_table_contains(process->seen, identity)
                                       ? NULL
                                       : probed_files_mapped(targets->files, mapping);
        if (file)
            g_hash_table_add(process->seen, identity);
        meet_file(targets, process, file, NULL);
    }
    /* One that ended meanwhile showed us no file. */
    if (!process->has_allocator && !process->is_refused && !is_loading &&
        access(g_array_index(mappings, struct code_mapping, 0).link, F_OK) == 0)
        tell(targets, process, NULL, NO_ALLOCATOR);
    process->is_late |= process->wanted->len > known && process->began_us;
}

static void schedule(struct targets *targets, struct process *process, int64_t due_us)
{
    process->due_us = due_us;
    targets->due_us = MIN(targets->due_us, due_us);
}

static bool may_attach(struct targets *targets)
{
    int64_t now_us = g_get_monotonic_time();
    double earned_us = (double)(now_us - targets->credited_at_us) * ATTACHING_SHARE;
    uint64_t spent_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    targets->credit_us = MIN(targets->credit_us + earned_us, ATTACHING_BURST_US) -
                         (double)(spent_ns - targets->spent_ns) / 1000;
    targets->spent_ns = spent_ns;
    targets->credited_at_us = now_us;
    return targets->credit_us > 0 && uprobe_closer_backlog(targets->closer) < MAX_BACKLOG;
}

/* The next look comes after half the process's age. */
static void schedule_look(struct targets *targets, struct process *process)
{
    int64_t now_us = g_get_monotonic_time(), age_us = now_us - process->began_us;
    schedule(targets, process,
             targets->seeks_allocators ? now_us + CLAMP(age_us / 2, FIRST_LOOK_US, LONGEST_LOOK_US)
                                       : INT64_MAX);
}

static void look_at(struct targets *targets, struct process *process)
{
    if (targets->seeks_allocators && !process->is_refused)
        seek_allocators(targets, process);
    attach_wanted(targets, process);
    schedule_look(targets, process);
}

static struct process *add(struct targets *targets, pid_t pid)
{
    forget(targets, pid);
    struct process *process = g_new(struct process, 1);
    *process = (struct process){.pid = pid,
                                .wanted = g_ptr_array_new(),
                                .fds = g_array_new(false, false, sizeof(int)),
                                .seen = g_hash_table_new(NULL, NULL),
                                .due_us = INT64_MAX};
    g_hash_table_insert(targets->processes, GINT_TO_POINTER(pid), process);
    want_named_files(targets, process);
    return process;
}

void targets_add(struct targets *targets, pid_t pid)
{
    if (find(targets, pid))
        return;
    struct process *process = add(targets, pid);
    if (!pid) {
        if (targets->seeks_allocators || process->wanted->len)
            tell(targets, process, NULL, "it is outside unspool's PID namespace");
        forget(targets, pid);
        return;
    }
    look_at(targets, process);
    process->first_cpu_ns = cpu_ns_of(pid);
}

static bool is_elf(const char *path)
{
    g_autoptr(FILE) file = fopen(path, "re");
    char magic[SELFMAG];
    return file && fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

void targets_add_command(struct targets *targets, pid_t pid, char **paths)
{
    if (find(targets, pid))
        return;
    struct process *process = add(targets, pid);
    g_autofree char *name = g_path_get_basename(paths[0]);
    for (char **path = paths; targets->seeks_allocators && *path; path++)
        meet_file(targets, process, probed_files_allocator(targets->files, *path), name);
    if (targets->seeks_allocators && !process->is_refused) {
        if (!paths[1] && !process->has_allocator && is_elf(paths[0]))
            tell(targets, process, name, NO_ALLOCATOR);
        /* A script's interpreter, or whatever else it goes on to run, most likely uses ours. */
        Dl_info libc;
        if (dladdr((void *)getpid, &libc))
            meet_file(targets, process, probed_files_allocator(targets->files, libc.dli_fname),
                      name);
    }
    attach_wanted(targets, process);
    process->first_cpu_ns = cpu_ns_of(pid);
}

static void on_fork(struct targets *targets, pid_t pid, const struct process *parent)
{
    /* A list of the running processes can get there first. */
    if (find(targets, pid))
        return;
    struct process *child = add(targets, pid);
    for (guint i = 0; parent && i < parent->wanted->len; i++)
        want(child, parent->wanted->pdata[i]);
    if (parent) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, parent->seen);
        for (void *identity; g_hash_table_iter_next(&each, &identity, NULL);)
            g_hash_table_add(child->seen, identity);
        child->has_allocator = parent->has_allocator;
        child->is_refused = parent->is_refused;
    }
    child->is_late = child->wanted->len;
    child->began_us = g_get_monotonic_time();
    if (may_attach(targets))
        attach_wanted(targets, child);
    /* It has its parent's files until it says that it has not. */
    schedule(targets, child,
             targets->seeks_allocators || child->is_late ? child->began_us + TURN_US : INT64_MAX);
}

static void on_exec(struct targets *targets, struct process *process, bool is_retaken)
{
    /* Probes stay with the thread that they were attached to. */
    if (is_retaken)
        detach(targets, process);
    g_hash_table_remove_all(process->seen);
    process->has_allocator = process->is_refused = false;
    process->began_us = g_get_monotonic_time();
    want_named_files(targets, process);
    schedule(targets, process, process->began_us);
}

void targets_notice(struct targets *targets, const struct target_notice *notice)
{
    pid_t pid = (pid_t)notice->pid;
    struct process *process = find(targets, pid);
    if (notice->event == TARGET_EXITED && process) {
        count_as_late(targets, process, notice->cpu_ns);
        targets->exited_cpu_ns += notice->cpu_ns - MIN(process->first_cpu_ns, notice->cpu_ns);
        forget(targets, pid);
    } else if (notice->event == TARGET_FORKED && pid) {
        on_fork(targets, pid, find(targets, (pid_t)notice->parent_pid));
    } else if (notice->event == TARGET_EXECED || notice->event == TARGET_RETAKEN) {
        if (process)
            on_exec(targets, process, notice->event == TARGET_RETAKEN);
        targets_add(targets, pid);
    } else if (notice->event == TARGET_FOUND) {
        targets_add(targets, pid);
    }
}

#define FOR_EACH_PROCESS(targets, process)                           \
    GHashTableIter each_;                                            \
    g_hash_table_iter_init(&each_, (targets)->processes);            \
    for (struct process * process; /* NOLINT: it names a variable */ \
         g_hash_table_iter_next(&each_, NULL, (void **)&(process));)

void targets_narrow(struct targets *targets)
{
    targets->is_narrowed = true;
    FOR_EACH_PROCESS(targets, process)
    {
        want_named_files(targets, process);
        attach_wanted(targets, process);
    }
}

int64_t targets_work(struct targets *targets)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us < targets->due_us)
        return targets->due_us;
    targets->due_us = INT64_MAX;
    /* One at a time, because a fork that waits meanwhile is more urgent. */
    struct process *first = NULL;
    FOR_EACH_PROCESS(targets, process)
    {
        if (!first || process->due_us < first->due_us)
            first = process;
    }
    if (!first || first->due_us > now_us)
        return targets->due_us = first ? first->due_us : INT64_MAX;
    if (!may_attach(targets))
        return targets->due_us = now_us + TURN_US;
    look_at(targets, first);
    return targets->due_us = now_us;
}

bool targets_have(const struct targets *targets, pid_t pid)
{
    return find(targets, pid);
}

const GError *targets_error(const struct targets *targets)
{
    return targets->error;
}

void targets_tell_errors(struct targets *targets)
{
    targets->tells_errors = true;
}

void targets_read_times(const struct targets *targets, struct probe_cost *cost)
{
    cost->late_processes = targets->late_processes;
    cost->late_cpu_ns = targets->late_cpu_ns;
    cost->target_cpu_ns = targets->exited_cpu_ns;
    FOR_EACH_PROCESS(targets, process)
    {
        uint64_t cpu_ns = cpu_ns_of(process->pid);
        cost->target_cpu_ns += cpu_ns - MIN(process->first_cpu_ns, cpu_ns);
    }
}

struct targets *targets_new(GPtrArray *files, bool seeks_allocators, int program_fd,
                            struct uprobe_closer *closer)
{
    struct targets *targets = g_new(struct targets, 1);
    *targets = (struct targets){
        .files = files,
        .seeks_allocators = seeks_allocators,
        .program_fd = program_fd,
        .closer = closer,
        .processes = g_hash_table_new(NULL, NULL),
        .told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .due_us = INT64_MAX,
    };
    return targets;
}

void targets_free(struct targets *targets)
{
    FOR_EACH_PROCESS(targets, process)
    {
        free_process(targets, process);
    }
    g_hash_table_unref(targets->processes);
    g_hash_table_unref(targets->told);
    g_clear_error(&targets->error);
    g_free(targets);
}
