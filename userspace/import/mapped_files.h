/*
 * The files that a recording's processes mapped, and the binaries that they turn out to be.
 *
 * perf.data holds no binary, only paths. A file that perf says had samples is read on another
 * thread as soon as it is mapped, and any other when a stack first reaches it. It is used only if
 * it is still the one that ran. Otherwise its build ID is looked for where @symbols says, and
 * failing that its stacks stop as file-gone, with a notice.
 */
#pragma once

#include "binaries/binary_ids.h"
#include "import/perf_record.h"
#include "symbols/options.h"
#include "tables/code_range.h"

struct mapped_file {
    char *path;
    struct perf_mapping first_mapping;
    uint64_t mapped_ns; /* by perf's clock; 0 if that was before the recording */
    int64_t version;    /* tells apart the contents of a file that was rewritten in place */
    struct binary_search *search;
    /* The rest is set by mapped_files_load(). */
    enum code_state state;
    bool is_injected;          /* by `perf inject --jit` */
    struct binary_entry *code; /* NULL until then */
};

struct mapped_files;

/*
 * @store may be NULL, to read no file. The recording had ended by @recorded_ns, in Unix time, which
 * is INT64_MAX for one that may still go on.
 */
struct mapped_files *mapped_files_new(const struct perf_meta *meta, struct binary_store *store,
                                      const struct symbolize_options *symbols,
                                      struct binary_ids *ids, int64_t recorded_ns);
void mapped_files_free(struct mapped_files *files);

/* The time of the record at hand, by perf's clock. */
void mapped_files_set_time(struct mapped_files *files, uint64_t time_ns);
/* NULL for anonymous memory. */
struct mapped_file *mapped_files_add(struct mapped_files *files, const struct perf_record *record);
/* Starts to read a file that will probably be needed. */
void mapped_files_expect(struct mapped_files *files, struct mapped_file *file);
/* Gives the file its state and its ID, once. */
void mapped_files_load(struct mapped_files *files, struct mapped_file *file);
