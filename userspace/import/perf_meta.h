/*
 * What a perf.data says about its recording: the events, the machine and the binaries' build IDs.
 *
 * A file keeps these in sections around its data, and a pipe sends them as records before it. A
 * file that was cut short has only the events, without their names.
 */
#pragma once

#include "base/scope.h"
#include "tables/cursor.h"

#include <linux/perf_event.h>

#define MAX_PERF_EVENTS 4096

struct perf_event {
    struct perf_event_attr attr;
    /* Without modifiers or the kind of core: cpu_atom/cycles/u and cycles:pp are both "cycles". */
    char *name;
    uint64_t samples;
};

struct perf_meta {
    GPtrArray *events; /* struct perf_event */
    GHashTable *events_by_id;
    GHashTable *build_ids; /* a path to a GPtrArray of its distinct IDs, in hex */
    char *arch;            /* as uname -m; NULL if unknown */
    char *kernel_release;
    char *cpu_model;
    bool in_several_files;
    /* By the recording's clock. These are 0 if they are unknown, as they are in a pipe. */
    uint64_t first_sample_ns;
    uint64_t last_sample_ns;
    /* One instant by that clock and as a date, which only `perf record -k` notes; else 0. */
    uint64_t dated_perf_ns;
    uint64_t dated_unix_ns;
};

struct perf_meta *perf_meta_new(void);
void perf_meta_free(struct perf_meta *meta);

/* These ignore what is malformed. */
void perf_meta_add_event(struct perf_meta *meta, struct span attr, struct span ids);
void perf_meta_name_event(struct perf_meta *meta, uint64_t id, struct span name);
/* One record, with its header. */
void perf_meta_add_build_id(struct perf_meta *meta, struct span record);
bool perf_meta_wants_feature(uint64_t feature);
void perf_meta_add_feature(struct perf_meta *meta, uint64_t feature, struct span section);

/* These return new strings. */
char *perf_event_short_name(const char *name);
char *span_to_string(struct span padded);
char *span_to_hex(struct span bytes);
