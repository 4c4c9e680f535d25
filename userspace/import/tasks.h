/*
 * The threads and processes of a recording, as they were at the time of the current record.
 *
 * Bound: the living ones, and the last few that exited, which the kernel may still sample.
 */
#pragma once

#include "base/error.h"
#include "import/perf_record.h"

#define TASK_NAME_BYTES 16

struct mapped_file;
struct tasks;

struct task_mapping {
    uint64_t runtime_start;
    uint64_t runtime_end;
    uint64_t runtime_base;    /* where the file's first byte would be */
    struct mapped_file *file; /* NULL for anonymous memory */
};

struct process {
    struct tasks *tasks;
    uint32_t pid;
    unsigned threads;
    char name[TASK_NAME_BYTES];
    GArray *mappings; /* executable ones, in order of address */
    bool shares_mappings;
    bool starting; /* it called exec, and has not been seen in the new program yet */
};

struct thread {
    struct process *process;
    char name[TASK_NAME_BYTES];
    bool exited;
};

struct tasks *tasks_new(void);
void tasks_free(struct tasks *tasks);

/* Fails if they are more than any real machine has. */
bool tasks_check_size(const struct tasks *tasks, GError **error);

/* Makes the thread if it is new. Valid until the next call. */
struct thread *tasks_find(struct tasks *tasks, uint32_t pid, uint32_t tid);
void tasks_fork(struct tasks *tasks, const struct perf_record *record);
void tasks_rename(struct tasks *tasks, const struct perf_record *record);
void tasks_exit(struct tasks *tasks, const struct perf_record *record);

/* Replaces whatever was mapped there. */
void process_map(struct process *process, const struct task_mapping *mapping);
/*
 * Adds a reference to its mappings, which then stay as they are: the process's next change is to a
 * copy. Returns the size of that, unless it was due already.
 */
size_t process_share_mappings(struct process *process);
const struct task_mapping *process_find_mapping(const struct process *process, uint64_t runtime_pc);
