#include "sampler/targets.h"

#include "sampler/attach_budget.h"

#define FIRST_LOOK_US 500
#define LONGEST_LOOK_US (2 * G_TIME_SPAN_SECOND)
#define TURN_US 100000
/* A script often runs a program again, which then has its probes sooner. */
#define KEPT_UNUSED_US G_TIME_SPAN_SECOND

struct targets {
    struct probing probing;
    GHashTable *processes; /* by PID */
    int64_t due_us;
    struct attach_budget budget;
    uint64_t exited_cpu_ns, left_processes, early_forks;
    GArray *unwatched;
};

#define FOR_EACH_PROCESS(targets, process)                                  \
    GHashTableIter each_;                                                   \
    g_hash_table_iter_init(&each_, (targets)->processes);                   \
    for (struct target_process * process; /* NOLINT: it names a variable */ \
         g_hash_table_iter_next(&each_, NULL, (void **)&(process));)

struct targets *targets_new(GPtrArray *files, struct attacher attacher)
{
    struct targets *targets = g_new(struct targets, 1);
    *targets = (struct targets){
        .probing = {.files = files,
                    .seeks_allocators = attacher.group,
                    .attacher = attacher,
                    .failures = {.subject = attacher.group ? "the allocator of " : "",
                                 .are_printed = attacher.group}},
        .processes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)target_process_free),
        .due_us = INT64_MAX,
        .unwatched = g_array_new(false, false, sizeof(struct heap_span)),
    };
    return targets;
}

void targets_free(struct targets *targets)
{
    g_hash_table_unref(targets->processes);
    g_array_unref(targets->unwatched);
    probe_failures_clear(&targets->probing.failures);
    g_free(targets);
}

static struct target_process *find(const struct targets *targets, pid_t pid)
{
    return g_hash_table_lookup(targets->processes, GINT_TO_POINTER(pid));
}

bool targets_have(const struct targets *targets, pid_t pid)
{
    return find(targets, pid);
}

/* NULL if it is known: a list of the running processes can get there before a notice. */
static struct target_process *add(struct targets *targets, pid_t pid)
{
    if (find(targets, pid))
        return NULL;
    struct target_process *process = target_process_new(&targets->probing, pid);
    g_hash_table_insert(targets->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static bool may_attach(struct targets *targets)
{
    return !targets->probing.has_started ||
           attach_budget_allows(&targets->budget, g_get_monotonic_time(),
                                cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                                uprobe_closer_backlog(targets->probing.attacher.closer));
}

static void schedule(struct targets *targets, struct target_process *process, int64_t due_us)
{
    process->due_us = due_us;
    targets->due_us = MIN(targets->due_us, due_us);
}

/* After a lineage may have been revoked. */
static void schedule_heirs(struct targets *targets)
{
    int64_t now_us = g_get_monotonic_time();
    FOR_EACH_PROCESS(targets, process)
    {
        if (attachments_are_due(process->attachments))
            schedule(targets, process, MIN(process->due_us, now_us));
    }
}

/* The next look comes after half the process's age. */
static void look_at(struct targets *targets, struct target_process *process)
{
    bool was_refused = process->is_refused;
    target_process_look(process);
    int64_t now_us = g_get_monotonic_time(), age_us = now_us - process->began_us;
    schedule(targets, process,
             targets->probing.seeks_allocators
                 ? now_us + CLAMP(age_us / 2, FIRST_LOOK_US, LONGEST_LOOK_US)
                 : INT64_MAX);
    if (process->is_refused && !was_refused)
        schedule_heirs(targets);
}

/* For a running process that is to have further probes. */
static void look_or_queue(struct targets *targets, struct target_process *process)
{
    if (may_attach(targets)) {
        look_at(targets, process);
    } else {
        target_process_begin_lateness(process);
        schedule(targets, process, g_get_monotonic_time());
    }
}

static void add_found(struct targets *targets, pid_t pid, uint64_t kernel_ns)
{
    struct target_process *process = add(targets, pid);
    if (!process)
        return;
    bool lacks_probes = target_process_want_named(process) || targets->probing.seeks_allocators;
    process->began_kernel_ns = kernel_ns;
    process->first_cpu_ns = process->late_from_cpu_ns = target_process_cpu_ns(process);
    if (pid && lacks_probes)
        look_or_queue(targets, process);
    else if (lacks_probes)
        target_process_refuse(process, NULL, "it is outside unspool's PID namespace");
    if (!pid)
        g_hash_table_remove(targets->processes, GINT_TO_POINTER(pid));
}

void targets_add(struct targets *targets, pid_t pid)
{
    add_found(targets, pid, 0);
}

void targets_add_command(struct targets *targets, pid_t pid, char **paths)
{
    struct target_process *process = add(targets, pid);
    if (!process)
        return;
    target_process_want_named(process);
    if (targets->probing.seeks_allocators)
        target_process_expect(process, paths);
    target_process_attach(process);
    /* It will not fork until it is let go. */
    attachments_settle(process->attachments);
    process->first_cpu_ns = target_process_cpu_ns(process);
}

bool targets_start(struct targets *targets, GError **error)
{
    struct probing *probing = &targets->probing;
    probing->has_started = probing->failures.are_printed = true;
    return !probing->failures.first || fail(error, "%s", probing->failures.first->message);
}

static void on_fork(struct targets *targets, const struct target_notice *notice, uint64_t apart_ns)
{
    struct target_process *child = add(targets, (pid_t)notice->pid);
    if (!child)
        return;
    const struct target_process *parent = find(targets, (pid_t)notice->parent_pid);
    target_process_forked(child, parent, notice->time_ns);
    child->apart_ns = apart_ns;
    targets->early_forks += parent && notice->time_ns < parent->apart_ns;
    if (may_attach(targets))
        target_process_attach(child);
    /* It has its parent's files until it says that it has not. */
    if (targets->probing.seeks_allocators || child->is_late)
        schedule(targets, child, child->began_us + (parent ? TURN_US : 0));
}

/* From its last exec until then, some of its frees went unseen. */
static void add_unwatched(struct targets *targets, const struct target_process *process,
                          uint64_t until_ns)
{
    struct heap_span span = {(uint32_t)process->pid, process->began_kernel_ns, until_ns};
    if (targets->probing.seeks_allocators)
        g_array_append_val(targets->unwatched, span);
}

static void on_exec(struct targets *targets, struct target_process *process,
                    const struct target_notice *notice)
{
    if (process->is_refused)
        add_unwatched(targets, process, notice->time_ns);
    target_process_execed(process, notice->event == TARGET_EXECED, notice->time_ns);
    schedule(targets, process, process->began_us);
    if (notice->event != TARGET_EXECED)
        schedule_heirs(targets);
}

static void on_end(struct targets *targets, struct target_process *process,
                   const struct target_notice *notice)
{
    bool has_left = notice->event == TARGET_LEFT;
    /* The notice of one that is still running lacks the time of its other threads. */
    uint64_t cpu_ns = MAX(notice->cpu_ns, has_left ? target_process_cpu_ns(process) : 0);
    target_process_end_lateness(process, cpu_ns);
    targets->exited_cpu_ns += cpu_ns - MIN(process->first_cpu_ns, cpu_ns);
    targets->left_processes += has_left && targets->probing.seeks_allocators;
    if (has_left || process->is_refused)
        add_unwatched(targets, process, notice->time_ns);
    if (has_left)
        attachments_revoke(process->attachments);
    g_hash_table_remove(targets->processes, GINT_TO_POINTER(process->pid));
    if (has_left)
        schedule_heirs(targets);
}

void targets_notice(struct targets *targets, const struct target_notice *notice, uint64_t apart_ns)
{
    enum target_event event = notice->event;
    struct target_process *process = find(targets, (pid_t)notice->pid);
    if (event == TARGET_FORKED && notice->pid) {
        on_fork(targets, notice, apart_ns);
    } else if (event == TARGET_FOUND || event == TARGET_EXECED || event == TARGET_RETAKEN) {
        if (process && event != TARGET_FOUND)
            on_exec(targets, process, notice);
        add_found(targets, (pid_t)notice->pid, notice->time_ns);
    } else if (process && (event == TARGET_EXITED || event == TARGET_LEFT)) {
        on_end(targets, process, notice);
    } else if (process && event == TARGET_FORKED_OUT) {
        attachments_revoke(process->attachments);
        schedule_heirs(targets);
    }
}

void targets_narrow(struct targets *targets)
{
    targets->probing.is_narrowed = true;
    FOR_EACH_PROCESS(targets, process)
    {
        if (target_process_want_named(process))
            look_or_queue(targets, process);
    }
}

int64_t targets_work(struct targets *targets)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us < targets->due_us)
        return targets->due_us;
    targets->due_us = INT64_MAX;
    /* One at a time, because a fork that waits meanwhile is more urgent. */
    struct target_process *first = NULL;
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

static bool is_mapped(const struct targets *targets, const struct probed_file *file)
{
    FOR_EACH_PROCESS(targets, process)
    {
        if (attachments_map(process->attachments, file))
            return true;
    }
    return false;
}

static void release(struct targets *targets, struct probed_file *file)
{
    FOR_EACH_PROCESS(targets, process)
    {
        if (attachments_map(process->attachments, file))
            target_process_refuse(process, NULL, FILE_OVERWRITTEN);
        attachments_drop(process->attachments, file);
    }
    probed_file_release(file);
    schedule_heirs(targets);
}

void targets_release_files(struct targets *targets)
{
    const struct probing *probing = &targets->probing;
    int64_t now_us = g_get_monotonic_time();
    for (guint i = 0; probing->seeks_allocators && i < probing->files->len; i++) {
        struct probed_file *file = probing->files->pdata[i];
        if (file->fd < 0)
            continue;
        bool is_used = file->is_ours || is_mapped(targets, file);
        file->unused_since_us = is_used ? 0 : file->unused_since_us ?: now_us;
        if ((!is_used && now_us - file->unused_since_us >= KEPT_UNUSED_US) ||
            !probed_file_is_intact(file))
            release(targets, file);
    }
}

void targets_read_times(const struct targets *targets, struct probe_cost *cost)
{
    cost->late_processes = targets->probing.late_processes;
    cost->late_cpu_ns = targets->probing.late_cpu_ns;
    cost->left_processes = targets->left_processes;
    cost->early_forks = targets->early_forks;
    cost->target_cpu_ns = targets->exited_cpu_ns;
    FOR_EACH_PROCESS(targets, process)
    {
        uint64_t cpu_ns = target_process_cpu_ns(process);
        cost->target_cpu_ns += cpu_ns - MIN(process->first_cpu_ns, cpu_ns);
    }
}

GArray *targets_take_unwatched(struct targets *targets)
{
    FOR_EACH_PROCESS(targets, process)
    {
        if (process->is_refused)
            add_unwatched(targets, process, UINT64_MAX);
    }
    return g_array_ref(targets->unwatched);
}
