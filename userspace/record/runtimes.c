#include "record/runtimes.h"

#include "profile/labels.h"
#include "report/display_names.h"
#include "symbols/unnamed.h"

/* Of all samples; and of one process's, since a map seldom names everything. */
#define MIN_SHARE 0.01
#define MIN_PROCESS_SHARE 0.1

#define JVM_MAP "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit (Java 17 and later)"
#define JVM_FRAMES "-XX:+PreserveFramePointer"

enum lack {
    LACKS_MAP = 1,
    LACKS_FRAME_POINTERS = 2,
    LACKS_BOTH = 3,
};

static const struct runtime {
    const char *name;
    const char *files; /* a pattern for the base names of its binaries */
    /* By enum lack. One that is missing has no flag, and the one for a map serves for both. */
    const char *remedies[LACKS_BOTH + 1];
} runtimes[] = {
    {"a runtime",
     "^$",
     {NULL, "have it write /tmp/perf-PID.map", "have it keep frame pointers",
      "have it write /tmp/perf-PID.map and keep frame pointers"}},
    {"node",
     "^(node|nodejs|libnode\\.so.*)$",
     {NULL, "start node with --perf-basic-prof --interpreted-frames-native-stack"}},
    {"Deno",
     "^deno$",
     {NULL, "start deno with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack"}},
    {"the JVM",
     "^(libjvm|libjli)\\.so$",
     {NULL, "start java with " JVM_MAP, "start java with " JVM_FRAMES,
      "start java with " JVM_FRAMES " " JVM_MAP}},
    {".NET", "^lib(coreclr|clrjit)\\.so$", {NULL, "start it with DOTNET_PerfMapEnabled=1"}},
    {"Erlang",
     "^beam\\.smp$",
     {NULL, "start erl with +JPperf true", "start erl with +JPperf true"}},
};

/* Counts of samples. */
struct process {
    size_t runtime;
    int64_t samples;
    int64_t unnamed, ended; /* with a JIT frame that has no name; whose walk ended in one */
    bool has_language, has_map;
};

static size_t *runtime_of_each_mapping(const struct profile *profile)
{
    size_t *found = g_new0(size_t, profile->mappings->len);
    for (size_t runtime = 1; runtime < G_N_ELEMENTS(runtimes); runtime++) {
        g_autoptr(GRegex) files = g_regex_new(runtimes[runtime].files, G_REGEX_RAW, 0, NULL);
        for (guint i = 0; i < profile->mappings->len; i++) {
            const char *path = profile_string(profile, profile_mapping(profile, i)->path);
            if (g_regex_match(files, name_of_file(path), 0, NULL))
                found[i] = runtime;
        }
    }
    return found;
}

static void count_sample(const struct profile *profile, const struct profile_sample *sample,
                         const size_t *runtime_of_mapping, struct process *process)
{
    const struct profile_stack *stack = profile_stack(profile, sample->stack);
    bool has_unnamed = false, ends_in_jit = false;
    for (uint32_t depth = 0; depth < stack->depth; depth++) {
        const struct profile_location *location = profile_location(
            profile, g_array_index(profile->frames, uint32_t, stack->first_frame + depth));
        process->runtime = runtime_of_mapping[location->mapping] ?: process->runtime;
        process->has_language |= profile_mapping_is_language(profile, location->mapping);
        ends_in_jit = profile_mapping_is_perf_map(profile, location->mapping) &&
                      !(location->marks & LOCATION_INTERPRETER);
        has_unnamed |= ends_in_jit && !location_is_named(profile, location);
        process->has_map |= ends_in_jit && location_is_named(profile, location);
    }
    process->samples += sample->count;
    process->unnamed += has_unnamed ? sample->count : 0;
    process->ended += ends_in_jit ? sample->count : 0;
}

static int64_t if_it_matters(const struct process *process, int64_t samples)
{
    return (double)samples >= MIN_PROCESS_SHARE * (double)process->samples ? samples : 0;
}

struct affected {
    double samples;
    enum lack lack;
};

static void count_process(const struct process *process, struct affected *affected)
{
    /* Its functions are shown. The rest is such as a compiled regular expression, with no map. */
    if (process->has_language)
        return;
    int64_t unnamed = process->has_map ? 0 : if_it_matters(process, process->unnamed);
    int64_t ended = runtimes[process->runtime].remedies[LACKS_FRAME_POINTERS]
                        ? if_it_matters(process, process->ended)
                        : 0;
    affected->samples += (double)MAX(unnamed, ended);
    affected->lack |= (unnamed ? LACKS_MAP : 0) | (ended ? LACKS_FRAME_POINTERS : 0);
}

GArray *runtimes_advise(const struct profile *profile)
{
    g_autofree size_t *runtime_of_mapping = runtime_of_each_mapping(profile);
    g_autoptr(GHashTable) processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    double total = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        void *pid = GUINT_TO_POINTER((guint)labels_number(profile, sample->labels, LABEL_PID));
        struct process *process = g_hash_table_lookup(processes, pid);
        if (!process)
            g_hash_table_insert(processes, pid, process = g_new0(struct process, 1));
        count_sample(profile, sample, runtime_of_mapping, process);
        total += (double)sample->count;
    }

    struct affected affected[G_N_ELEMENTS(runtimes)] = {0};
    GHashTableIter each;
    struct process *process;
    g_hash_table_iter_init(&each, processes);
    while (g_hash_table_iter_next(&each, NULL, (void **)&process))
        count_process(process, &affected[process->runtime]);

    GArray *advice = g_array_new(false, false, sizeof(struct runtime_advice));
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        if (affected[i].samples <= MIN_SHARE * total)
            continue;
        const char *const *remedies = runtimes[i].remedies;
        struct runtime_advice one = {runtimes[i].name,
                                     remedies[affected[i].lack] ?: remedies[LACKS_MAP],
                                     affected[i].samples / total};
        g_array_append_val(advice, one);
    }
    return advice;
}
