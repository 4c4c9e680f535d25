#include "import/tasks.h"

#define EXITED_KEPT 1024
/* The kernel's default for vm.max_map_count. */
#define MAX_MAPPINGS 65530
/* One small record of a fork copies all of a process's mappings. */
#define MAX_ALL_MAPPINGS 10000000
/* The most that the kernel's pid_max can be. */
#define MAX_THREADS 4194304

struct tasks {
    GHashTable *threads;   /* a TID to struct thread, each with a reference to its process */
    GHashTable *processes; /* a PID to the struct process that has it now, with a reference */
    uint32_t exited[EXITED_KEPT];
    size_t exit_count;
    size_t mapping_count; /* of all processes */
};

static void replace_mappings(struct process *process, unsigned first, unsigned end,
                             const void *mappings, unsigned count)
{
    if (process->shares_mappings) {
        g_autoptr(GArray) shared = process->mappings;
        process->mappings = g_array_copy(shared);
        process->shares_mappings = false;
    }
    g_array_remove_range(process->mappings, first, end - first);
    g_array_insert_vals(process->mappings, first, mappings, count);
    process->tasks->mapping_count += (size_t)count - (end - first);
}

static void clear_process(void *data)
{
    struct process *process = data;
    process->tasks->mapping_count -= process->mappings->len;
    g_array_unref(process->mappings);
}

static void release_process(void *process)
{
    g_rc_box_release_full(process, clear_process);
}

static void free_thread(void *thread)
{
    ((struct thread *)thread)->process->threads--;
    release_process(((struct thread *)thread)->process);
    g_free(thread);
}

struct tasks *tasks_new(void)
{
    struct tasks *tasks = g_new0(struct tasks, 1);
    tasks->threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
    tasks->processes = g_hash_table_new_full(NULL, NULL, NULL, release_process);
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    g_hash_table_unref(tasks->threads);
    g_hash_table_unref(tasks->processes);
    g_free(tasks);
}

bool tasks_check_size(const struct tasks *tasks, GError **error)
{
    if (tasks->mapping_count > MAX_ALL_MAPPINGS)
        return fail(error, "its processes have more than %d mappings at once", MAX_ALL_MAPPINGS);
    return g_hash_table_size(tasks->threads) <= MAX_THREADS ||
           fail(error, "it has more than %d threads at once", MAX_THREADS);
}

static struct process *add_process(struct tasks *tasks, uint32_t pid)
{
    struct process *process = g_rc_box_new0(struct process);
    process->tasks = tasks;
    process->pid = pid;
    process->mappings = g_array_new(false, false, sizeof(struct task_mapping));
    g_strlcpy(process->name, pid == 0 ? "swapper" : "unknown", sizeof(process->name));
    g_hash_table_insert(tasks->processes, GUINT_TO_POINTER(pid), process);
    return process;
}

static struct process *find_process(struct tasks *tasks, uint32_t pid)
{
    return g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(pid)) ?: add_process(tasks, pid);
}

static struct thread *add_thread(struct tasks *tasks, struct process *process, uint32_t tid)
{
    struct thread *thread = g_new0(struct thread, 1);
    thread->process = g_rc_box_acquire(process);
    process->threads++;
    memcpy(thread->name, process->name, sizeof(thread->name));
    g_hash_table_insert(tasks->threads, GUINT_TO_POINTER(tid), thread);
    return thread;
}

struct thread *tasks_find(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = g_hash_table_lookup(tasks->threads, GUINT_TO_POINTER(tid));
    return thread && thread->process->pid == pid ? thread
                                                 : add_thread(tasks, find_process(tasks, pid), tid);
}

void tasks_fork(struct tasks *tasks, const struct perf_record *record)
{
    /* perf makes such a record up for each task that was already running. */
    if (record->misc & PERF_RECORD_MISC_FORK_EXEC || record->tid == record->parent_tid)
        return;
    struct thread parent = *tasks_find(tasks, record->parent_pid, record->parent_tid);
    struct process *process = parent.process;
    if (record->pid != record->parent_pid) {
        const GArray *inherited = parent.process->mappings;
        process = add_process(tasks, record->pid);
        memcpy(process->name, parent.name, sizeof(process->name));
        replace_mappings(process, 0, 0, inherited->data, inherited->len);
    }
    memcpy(add_thread(tasks, process, record->tid)->name, parent.name, sizeof(parent.name));
}

void tasks_rename(struct tasks *tasks, const struct perf_record *record)
{
    struct thread *thread = tasks_find(tasks, record->pid, record->tid);
    struct process *process = thread->process;
    g_strlcpy(thread->name, (const char *)record->parts[PART_TEXT].bytes, sizeof(thread->name));
    if (record->pid == record->tid)
        memcpy(process->name, thread->name, sizeof(process->name));
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        replace_mappings(process, 0, process->mappings->len, NULL, 0);
        process->starting = true;
        /* When another thread calls exec, the leader exits and that thread takes its ID. */
        thread->exited = false;
    }
}

static void forget_thread(struct tasks *tasks, uint32_t tid)
{
    const struct thread *thread = g_hash_table_lookup(tasks->threads, GUINT_TO_POINTER(tid));
    if (!thread || !thread->exited)
        return;
    void *pid = GUINT_TO_POINTER(thread->process->pid);
    if (thread->process->threads == 1 &&
        g_hash_table_lookup(tasks->processes, pid) == thread->process)
        g_hash_table_remove(tasks->processes, pid);
    g_hash_table_remove(tasks->threads, GUINT_TO_POINTER(tid));
}

void tasks_exit(struct tasks *tasks, const struct perf_record *record)
{
    uint32_t *oldest = &tasks->exited[tasks->exit_count++ % EXITED_KEPT];
    forget_thread(tasks, *oldest);
    *oldest = record->tid;
    tasks_find(tasks, record->pid, record->tid)->exited = true;
}

static struct task_mapping *mapping_at(const struct process *process, unsigned i)
{
    return &g_array_index(process->mappings, struct task_mapping, i);
}

static unsigned first_ending_after(const struct process *process, uint64_t runtime_address)
{
    unsigned low = 0;
    for (unsigned high = process->mappings->len; low < high;) {
        unsigned middle = (low + high) / 2;
        if (mapping_at(process, middle)->runtime_end <= runtime_address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void process_map(struct process *process, const struct task_mapping *mapping)
{
    GArray *mappings = process->mappings;
    if (mapping->runtime_start >= mapping->runtime_end || mappings->len >= MAX_MAPPINGS)
        return;
    unsigned first = first_ending_after(process, mapping->runtime_start);
    unsigned end = first;
    while (end < mappings->len && mapping_at(process, end)->runtime_start < mapping->runtime_end)
        end++;

    struct task_mapping pieces[3];
    unsigned count = 0;
    if (first < end && mapping_at(process, first)->runtime_start < mapping->runtime_start) {
        pieces[count] = *mapping_at(process, first);
        pieces[count++].runtime_end = mapping->runtime_start;
    }
    pieces[count++] = *mapping;
    if (first < end && mapping_at(process, end - 1)->runtime_end > mapping->runtime_end) {
        pieces[count] = *mapping_at(process, end - 1);
        pieces[count++].runtime_start = mapping->runtime_end;
    }
    replace_mappings(process, first, end, pieces, count);
}

size_t process_share_mappings(struct process *process)
{
    size_t count = process->shares_mappings ? 0 : process->mappings->len;
    g_array_ref(process->mappings);
    process->shares_mappings = true;
    return count * sizeof(struct task_mapping);
}

const struct task_mapping *process_find_mapping(const struct process *process, uint64_t runtime_pc)
{
    unsigned i = first_ending_after(process, runtime_pc);
    bool found = i < process->mappings->len && mapping_at(process, i)->runtime_start <= runtime_pc;
    return found ? mapping_at(process, i) : NULL;
}
