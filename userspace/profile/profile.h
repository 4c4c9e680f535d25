/*
 * A profile in memory: stacks with labels and columns of values. A capture is one saved as pprof.
 *
 * Everything is interned in arrays and referred to by index, so equal things have equal indexes.
 * Strings are untrusted; whoever prints one escapes it. No address here reveals ASLR or KASLR.
 * One thread uses a profile at a time.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"
#include "tables/stop.h"

#include <stdint.h>

typedef uint32_t string_id; /* 0 is "" */

enum code_kind {
    CODE_NATIVE, /* addresses are ELF virtual addresses */
    CODE_KERNEL, /* addresses are relative to _stext, or to the module or BPF program */
    CODE_JIT,    /* addresses mean nothing; they only keep locations apart */
};

/* The path of the CODE_JIT mapping that perf maps name. A language's is its name, as `[python]`. */
#define PERF_MAP_PATH "[jit]"

#define RUN_LABEL "unspool.run"

struct binary;
struct word_run;

struct profile_mapping {
    string_id path;
    string_id build_id;
    enum code_kind kind;
    /*
     * The executable segments, as if the file were loaded with no bias. Another program's pprof
     * file tells only file offsets, which then stand in for the virtual addresses.
     */
    uint64_t elf_vaddr_start;
    uint64_t elf_vaddr_end;
    uint64_t file_offset; /* of elf_vaddr_start */
    /* Only in a profile just recorded or imported. Released with profile->release_binary. */
    struct binary *binary;
};

struct profile_function {
    string_id name;        /* demangled; `file+0xSTART` for a function with no name */
    string_id system_name; /* as in the binary; 0 exactly when the function has no name */
    string_id file;
    uint32_t start_line; /* where it is defined; 0 if that is unknown */
};

struct profile_line {
    uint32_t function;
    uint32_t line;
};

enum location_mark {
    LOCATION_GUESSED = 1,      /* the step that found the frame was a guess */
    LOCATION_INTERPRETER = 2,  /* the frame was running the language frames just inside it */
    LOCATION_LINE_GUESSED = 4, /* the function is known, but its line may be another */
};

struct profile_location {
    uint64_t address; /* inside the instruction: a return address has had 1 subtracted */
    uint32_t mapping;
    uint32_t marks; /* enum location_mark */
    /* In profile->lines, innermost first; all but the last are inlined. None until named. */
    uint32_t first_line;
    uint32_t line_count;
};

struct profile_stack {
    uint32_t first_frame; /* in profile->frames, leaf first */
    uint32_t depth;
};

/*
 * Reports read two of a sample's values, so those have names. If the profile has other columns,
 * their values follow the struct in profile->samples.
 */
struct profile_sample {
    uint32_t stack;
    uint32_t labels, trace; /* two sets: see labels.h */
    uint32_t waker;  /* its stack + 1, or 0: see wakers.h. All up to here is the key for merging. */
    int64_t count;   /* the column called "samples"; 0 if there is none */
    int64_t weight;  /* the column that profile->type names */
    int64_t time_ns; /* Unix time; 0 unless the profile is a timeline */
};

/* What a column of values measures: pprof's sample type. */
struct profile_column {
    string_id type;
    string_id unit;
};

struct profile_totals {
    uint64_t stops[STOP_REASON_COUNT]; /* their sum is the number of samples */
    uint64_t guessed;
    uint64_t lost;
    uint64_t throttled;
    uint64_t deferred;
    uint64_t frames;
    uint64_t tables_built;
    uint64_t tables_from_cache;
    uint64_t table_bytes;
};

/* See origin.h. */
enum origin_fact {
    ORIGIN_KERNEL,
    ORIGIN_CPU,
    ORIGIN_VERSION, /* of the unspool that recorded or imported it */
    ORIGIN_QUERY,   /* the options that chose it from the agent's history */
    ORIGIN_FACT_COUNT,
};

struct profile {
    /* The weight's column: "cpu", "off-cpu" or "wall" in "nanoseconds"; an event in "count". */
    string_id type;
    string_id unit;
    int64_t period; /* the weight of one sample, where that is fixed */
    /* A file's period that is not in the weight's terms. It is only kept, to be written again. */
    struct profile_column other_period_type;
    int64_t other_period;
    int64_t start_ns;
    int64_t duration_ns;
    struct profile_totals totals;
    string_id origin[ORIGIN_FACT_COUNT];
    /* Cut by the clock from a load that went on, so its length says nothing about the work. */
    bool is_excerpt;
    bool foreign; /* read from another program's file, which may hold more than a profile does */
    /* The labels are another program's, so `stop` and `time` do not mean what they do for us. */
    bool has_foreign_labels;
    /* Unless 0, it is so many runs merged, whose numbers, from 1, are its RUN_LABEL. Not saved. */
    uint32_t runs;

    /* A new profile has two columns: the count, then the weight. */
    uint32_t column_count;
    uint32_t weight_column;
    uint32_t count_column; /* column_count if there is none */
    size_t sample_size;

    GArray *mappings;  /* struct profile_mapping */
    GArray *functions; /* struct profile_function */
    GArray *lines;     /* struct profile_line */
    GArray *locations; /* struct profile_location */
    GArray *frames;    /* uint32_t: a location */
    GArray *stacks;    /* struct profile_stack */
    GArray *samples;   /* sample_size bytes each: read them with profile_sample() */

    GArray *label_sets, *label_words; /* read them through labels.h */

    void (*release_binary)(struct binary *binary);
    struct profile_index *index;
};

#define PROFILE_AT(profile, array, type, i) (&g_array_index((profile)->array, type, i))
#define profile_mapping(profile, i) PROFILE_AT(profile, mappings, struct profile_mapping, i)
#define profile_function(profile, i) PROFILE_AT(profile, functions, struct profile_function, i)
#define profile_line(profile, i) PROFILE_AT(profile, lines, struct profile_line, i)
#define profile_location(profile, i) PROFILE_AT(profile, locations, struct profile_location, i)
#define profile_stack(profile, i) PROFILE_AT(profile, stacks, struct profile_stack, i)

static inline struct profile_sample *profile_sample(const struct profile *profile, uint32_t i)
{
    return (struct profile_sample *)(profile->samples->data + i * profile->sample_size);
}

struct profile *profile_new(void);
void profile_free(struct profile *profile);
AUTOPTR_DEFINE(profile, profile_free)

/* NULL is taken as "". */
string_id profile_intern(struct profile *profile, const char *string);
/* 0 if the profile has no such string. */
string_id profile_find_string(const struct profile *profile, const char *string);
uint32_t profile_string_count(const struct profile *profile);
/* Valid for the profile's life. */
const char *profile_string(const struct profile *profile, string_id id);

/* Always appends: two files can share a path and a build ID. */
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
/* Always appends, for a file's locations: a rare twin does no harm, and the search is slow. */
uint32_t profile_append_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                 uint32_t marks, const struct profile_line *lines, uint32_t count);

/* These return the index of an equal entry if there is one. */
uint32_t profile_share_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const struct profile_function *function);
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                              uint32_t marks);
/* For locations that arrive with their names, which tell them apart where addresses do not. */
uint32_t profile_add_named_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                    uint32_t marks, const struct profile_line *lines,
                                    uint32_t count);
/* A location that is no code but a remark, such as `[no-cfi]`, in a mapping called @path. */
uint32_t profile_add_marker(struct profile *profile, const char *path, const char *text);
/* The same place and names, with @marks as well as its own. */
uint32_t profile_mark_location(struct profile *profile, uint32_t location, uint32_t marks);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, uint32_t depth);
/* For labels.c, which knows what the words are. */
uint32_t profile_add_label_words(struct profile *profile, const void *words, uint32_t count);

/* Speeds up adding these @stacks, whose @frames are their own. At most INTERN_BATCH at once. */
void profile_prefetch_stacks(const struct profile *profile, const struct word_run *stacks,
                             const uint32_t *frames, uint32_t count);

/* Before any sample is added. Sets the type and unit to those of the column at @weight. */
void profile_set_columns(struct profile *profile, const struct profile_column *columns,
                         uint32_t count, uint32_t weight);
struct profile_column profile_column(const struct profile *profile, uint32_t column);

/* Merges into a sample with the same stack, labels and trace, unless it has a time. */
void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
/* The same, with one of @values for each column in place of the sample's count and weight. */
void profile_add_values(struct profile *profile, const struct profile_sample *sample,
                        const int64_t *values);
/* Fills @values, one for each column. @sample must lie in profile->samples. */
void profile_get_values(const struct profile *profile, const struct profile_sample *sample,
                        int64_t *values);

/* May change the sample's stack, labels and trace. False drops it. */
typedef bool (*sample_editor)(struct profile *profile, struct profile_sample *sample,
                              void *context);
/* Samples that have become equal merge, where the first of them was. */
void profile_edit_samples(struct profile *profile, sample_editor edit, void *context);

/* Names a location, replacing any lines that it had. */
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count);

/* Whether it holds the frames that were read from a language's runtime. */
bool profile_mapping_is_language(const struct profile *profile, uint32_t mapping);
/* Whether it holds the other frames of generated code, which only a perf map can name. */
bool profile_mapping_is_perf_map(const struct profile *profile, uint32_t mapping);

/* The locations of a stack, leaf first. */
static inline const uint32_t *profile_frames(const struct profile *profile, uint32_t stack)
{
    uint32_t first = profile_stack(profile, stack)->first_frame;
    return profile->frames->len ? PROFILE_AT(profile, frames, uint32_t, first) : NULL;
}

static inline bool profile_is_timeline(const struct profile *profile)
{
    return profile->samples->len && profile_sample(profile, 0)->time_ns;
}
