/*
 * Where the processes that map one binary keep their context: the trace that a thread is serving,
 * and the application's own labels. A worker finds this in the file alone.
 */
#pragma once

#include "tables/runtimes/thread_local.h"

enum context_source {
    CONTEXT_THREAD_RECORD, /* OpenTelemetry's thread context (OTEP 4947) */
    CONTEXT_GO_LABELS,     /* runtime/pprof's, from Go 1.24 */
    CONTEXT_SOURCES,
};

/* It has no padding, and is all zero for most files. Untrusted. */
struct context_places {
    struct thread_local_place thread_record; /* otel_thread_ctx_v1 */
    struct thread_local_place go_g;          /* a program that has no C code may have none */
    uint32_t go_curg_offset;                 /* in runtime.m */
    uint32_t go_labels_offset;               /* in runtime.g */
    /* Where Go's constant strings are. */
    uint64_t go_strings_vaddr;
    uint32_t go_strings_file_offset, go_strings_size;
    /* The first executable segment, from which its mapping gives the load bias. */
    uint64_t text_vaddr, text_file_offset;
};
_Static_assert(sizeof(struct context_places) == 72, "shared with BPF");

ALWAYS_INLINE bool context_places_have(const struct context_places *places,
                                       enum context_source source)
{
    return source == CONTEXT_GO_LABELS ? places->go_labels_offset : places->thread_record.form;
}

ALWAYS_INLINE bool context_places_are_empty(const struct context_places *places)
{
    return !places->thread_record.form && !places->go_labels_offset;
}

struct Elf;

/* For a file that has no context, this is quick. */
void context_places_find(struct Elf *elf, struct context_places *places);
