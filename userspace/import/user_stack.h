/*
 * The user frames of a perf sample: by walking its copy of the stack (--call-graph dwarf), or from
 * the chain of frame pointers that the kernel followed (-g).
 */
#pragma once

#include "import/mapped_files.h"
#include "import/tasks.h"
#include "import/unread_code.h"
#include "stacks/unwinder.h"

struct user_stack {
    struct unwinder *unwinder;
    struct mapped_files *files;
    struct unread_code *unread;
    bool met_unread; /* the frames are not final, and the code has been asked for */
    uint32_t depth;
    uint64_t frames[MAX_USER_FRAMES];
};

/* Can the registers that were recorded on @arch be read here? */
bool user_stack_knows_arch(const char *arch);

/* Sets the frames. @chain is the user part of the sample's call chain. */
enum stop_reason user_stack_find(struct user_stack *stack, const struct perf_record *record,
                                 const struct thread *thread, struct span chain);
