/*
 * The kernel that a recording was made on, compared with the running one, which names its code.
 *
 * The same build may have been booted again since, at another address. Its own code can still be
 * named then, but not its modules, which load in any order.
 */
#pragma once

#include "import/perf_record.h"

struct recorded_kernel {
    /* From perf's mmap record for the kernel. */
    char symbol[16];
    uint64_t symbol_address;
    uint64_t text_size;
    struct perf_file_id file;

    bool compared;
    bool is_running;
    uint64_t moved_by;
};

void recorded_kernel_note_mapping(struct recorded_kernel *kernel, const struct perf_record *record);
/* Where the same code is in the running kernel, or 0. */
uint64_t recorded_kernel_translate(struct recorded_kernel *kernel, const struct perf_meta *meta,
                                   uint64_t kernel_address);
