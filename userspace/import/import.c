#include "import/import.h"

#include "base/text.h"
#include "import/late_chains.h"
#include "import/perf_file.h"
#include "import/recorded_kernel.h"
#include "import/sorter.h"
#include "import/user_stack.h"
#include "import/waiting_samples.h"
#include "stacks/collector.h"
#include "stacks/jit_symbols.h"
#include "stacks/kernel_symbols.h"

#include <inttypes.h>
#include <sys/stat.h>

#define WORD sizeof(uint64_t)
#define MAX_KERNEL_DEPTH 1024
/* Keeps the sums of weights, and of times, far from overflow. */
#define MAX_WEIGHT (1ULL << 40)
#define MAX_TIME_NS (1ULL << 62)

struct import {
    const struct import_options *options;
    struct perf_meta *meta;
    struct tasks *tasks;
    struct late_chains *late_chains;
    struct waiting_samples *waiting;
    struct binary_ids *binary_ids;
    struct collector *collector;
    GHashTable *cgroups; /* an ID to its path */
    struct recorded_kernel kernel;
    struct user_stack user;

    char *event_name;
    const struct perf_event *event; /* the first that has that name, and samples */
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t lost;
    uint64_t throttled;
    uint64_t malformed;
    uint64_t chains_missed;
    GError *excess; /* the limit that was passed */
};

static uint32_t find_kernel_frames(struct import *import, const struct perf_record *record,
                                   uint64_t *pcs)
{
    struct span chain = perf_record_chain(record, (uint64_t)PERF_CONTEXT_KERNEL);
    if (chain.size == 0 &&
        (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        chain = (struct span){(const uint8_t *)&record->sample.runtime_pc, WORD};
    uint32_t depth = (uint32_t)MIN(chain.size / WORD, MAX_KERNEL_DEPTH);
    for (uint32_t i = 0; i < depth; i++)
        pcs[i] = recorded_kernel_translate(&import->kernel, import->meta,
                                           span_uint(chain, i * WORD, WORD));
    return depth;
}

static bool attempt_sample(const struct perf_record *record, const struct thread *thread,
                           const struct span *chain, void *context)
{
    struct import *import = context;
    mapped_files_set_time(import->user.files, record->time_ns);
    enum stop_reason stop =
        user_stack_find(&import->user, record, thread, chain ? *chain : (struct span){0});
    if (import->user.met_unread)
        return false;
    if (!chain && stop == STOP_KERNEL_ONLY)
        stop = STOP_CHAIN_ENDED;
    import->chains_missed += !chain;
    uint64_t time_ns = CLAMP(record->time_ns, 1, MAX_TIME_NS);
    import->first_ns = MIN(import->first_ns, time_ns);
    import->last_ns = MAX(import->last_ns, time_ns);

    uint64_t kernel_pcs[MAX_KERNEL_DEPTH];
    struct walked_stack stack = {
        .user_frames = import->user.frames,
        .user_depth = import->user.depth,
        .kernel_pcs = kernel_pcs,
        .kernel_depth = find_kernel_frames(import, record, kernel_pcs),
        .pid = record->pid,
    };
    struct walked_sample sample = {
        .stack_id = collector_add_stack(import->collector, &stack),
        .stop = stop,
        .pid = record->pid,
        .tid = record->tid,
        .process = thread->process->name,
        .thread = thread->name,
        .cgroup = g_hash_table_lookup(import->cgroups, GSIZE_TO_POINTER(record->sample.cgroup_id)),
        .weight = (int64_t)MIN(record->sample.period, MAX_WEIGHT),
        .time_ns = import->options->timeline ? (int64_t)time_ns : 0,
    };
    collector_add(import->collector, &sample);
    return true;
}

static void add_sample(const struct perf_record *record, const struct span *chain, void *context)
{
    struct import *import = context;
    waiting_samples_add(import->waiting, record,
                        tasks_find(import->tasks, record->pid, record->tid), chain);
}

static void add_mapping(struct import *import, const struct perf_record *record)
{
    const struct perf_mapping *mapping = &record->mapping;
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_KERNEL)
        recorded_kernel_note_mapping(&import->kernel, record);
    if (mode != PERF_RECORD_MISC_USER)
        return;
    process_map(tasks_find(import->tasks, record->pid, record->tid)->process,
                &(struct task_mapping){mapping->runtime_start,
                                       mapping->runtime_start + mapping->size,
                                       mapping->runtime_start - mapping->file_offset,
                                       mapped_files_add(import->user.files, record)});
}

static void apply_record(const struct perf_record *record, void *context)
{
    struct import *import = context;
    if (import->excess || !tasks_check_size(import->tasks, &import->excess))
        return;
    late_chains_add(import->late_chains, record);
    mapped_files_set_time(import->user.files, record->time_ns);
    switch (record->type) {
    case PERF_RECORD_MMAP:
        add_mapping(import, record);
        break;
    case PERF_RECORD_COMM:
        tasks_rename(import->tasks, record);
        break;
    case PERF_RECORD_FORK:
        tasks_fork(import->tasks, record);
        break;
    case PERF_RECORD_EXIT:
        tasks_exit(import->tasks, record);
        break;
    case PERF_RECORD_CGROUP:
        g_hash_table_insert(import->cgroups, GSIZE_TO_POINTER(record->cgroup_id),
                            span_to_string(record->parts[PART_TEXT]));
        break;
    case PERF_RECORD_LOST:
        import->lost += MIN(record->lost, MAX_WEIGHT);
        break;
    case PERF_RECORD_THROTTLE:
        import->throttled++;
        break;
    default:
        break;
    }
}

/* perf adds an event called dummy, which takes no samples, to follow processes and mappings. */
static char *choose_event(const struct import *import)
{
    if (import->options->event)
        return perf_event_short_name(import->options->event);
    const GPtrArray *events = import->meta->events;
    unsigned i = 0;
    while (i + 1 < events->len &&
           g_str_equal(((struct perf_event *)events->pdata[i])->name, "dummy"))
        i++;
    return g_strdup(((struct perf_event *)events->pdata[i])->name);
}

static bool wants_sample(struct import *import, struct perf_event *event)
{
    event->samples++;
    import->event_name = import->event_name ?: choose_event(import);
    if (g_ascii_strcasecmp(event->name, import->event_name) != 0)
        return false;
    import->event = import->event ?: event;
    return true;
}

static bool read_records(struct import *import, struct perf_file *file, GError **error)
{
    autoptr(sorter) sorter = sorter_new(apply_record, import);
    for (struct span raw; !import->excess && (raw = perf_file_next(file)).size > 0;) {
        const char *arch = import->meta->arch;
        struct perf_record record;
        if (span_uint(raw, 0, 4) == PERF_RECORD_FINISHED_ROUND)
            sorter_end_round(sorter);
        else if (!perf_record_decode(import->meta, raw, &record))
            import->malformed++;
        else if (record.type == PERF_RECORD_SAMPLE && arch && !user_stack_knows_arch(arch))
            return fail(error, "it was recorded on %s; import it on such a machine", arch);
        else if (record.type == PERF_RECORD_SAMPLE ? wants_sample(import, record.sample.event)
                                                   : record.type != 0)
            sorter_add(sorter, &record);
    }
    sorter_flush(sorter);
    late_chains_flush(import->late_chains);
    waiting_samples_finish(import->waiting);
    return !import->excess || fail(error, "%s", import->excess->message);
}

static char *list_other_events(const struct import *import)
{
    GString *list = g_string_new(NULL);
    for (unsigned i = 0; i < import->meta->events->len; i++) {
        const struct perf_event *event = import->meta->events->pdata[i];
        if (event->samples > 0 && g_ascii_strcasecmp(event->name, import->event_name) != 0)
            g_string_append_printf(list, "%s%s (%" PRIu64 ")", list->len ? ", " : "", event->name,
                                   event->samples);
    }
    return g_string_free(list, false);
}

static bool account_for_input(const struct import *import, const char *damage, GError **error)
{
    g_autofree char *others = list_other_events(import);
    if (!import->event && *others)
        return fail(error, "it has no samples of %s; --event can pick %s", import->event_name,
                    others);
    if (!import->event)
        return fail(error, "it has no samples%s%s", damage ? ": " : "", damage ?: "");

    if (*others && !import->options->event)
        notice("importing %s; --event can pick %s instead", import->event_name, others);
    if (damage)
        notice("the recording is incomplete (%s); the samples before that point are kept", damage);
    if (import->malformed)
        notice("skipped %" PRIu64 " malformed records", import->malformed);
    if (import->chains_missed)
        notice("%" PRIu64 " samples have no user callers: their deferred call chains are missing",
               import->chains_missed);
    return true;
}

static void describe_profile(const struct import *import, int64_t ended_ns, struct profile *profile)
{
    const struct perf_event_attr *attr = &import->event->attr;
    bool is_time = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
    profile->type = profile_intern(profile, is_time ? "cpu" : import->event->name);
    profile->unit = profile_intern(profile, is_time ? "nanoseconds" : "count");
    profile->totals.lost = import->lost;
    profile->totals.throttled = import->throttled;
    profile->origin[ORIGIN_KERNEL] = profile_intern(profile, import->meta->kernel_release);
    profile->origin[ORIGIN_CPU] = profile_intern(profile, import->meta->cpu_model);
    profile->origin[ORIGIN_VERSION] = profile_intern(profile, UNSPOOL_VERSION);

    /* perf's clock has no epoch, so the last sample is put at the file's modification time. */
    profile->duration_ns = (int64_t)(import->last_ns - import->first_ns);
    profile->start_ns = ended_ns - profile->duration_ns;
    int64_t count = 0;
    int64_t weight = 0;
    for (unsigned i = 0; i < profile->samples->len; i++) {
        struct profile_sample *sample = profile_sample(profile, i);
        count += sample->count;
        weight += sample->weight;
        if (sample->time_ns)
            sample->time_ns += ended_ns - (int64_t)import->last_ns;
    }
    profile->period = weight / MAX(count, 1);

    struct binary_store *store = import->options->store;
    struct binary_store_totals tables =
        store ? binary_store_totals(store) : (struct binary_store_totals){0};
    profile->totals.tables_built = tables.tables_built;
    profile->totals.tables_from_cache = tables.tables_from_cache;
    profile->totals.table_bytes = binary_ids_table_bytes(import->binary_ids);
}

static void import_free(struct import *import)
{
    g_clear_pointer(&import->collector, collector_free);
    late_chains_free(import->late_chains);
    waiting_samples_free(import->waiting);
    unread_code_free(import->user.unread);
    tasks_free(import->tasks);
    mapped_files_free(import->user.files);
    binary_ids_free(import->binary_ids);
    unwinder_free(import->user.unwinder);
    g_hash_table_unref(import->cgroups);
    g_free(import->event_name);
    g_clear_error(&import->excess);
    g_free(import);
}
AUTOPTR_DEFINE(import, import_free)

/* 0 for a pipe, which is still being written. */
static int64_t modified_ns(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    return CLAMP(status.st_mtim.tv_sec, 1, INT32_MAX * 2LL) * 1000000000 + status.st_mtim.tv_nsec;
}

struct profile *import_perf_data(int fd, const struct import_options *options, GError **error)
{
    autoptr(perf_file) file = perf_file_open(fd, error);
    if (!file)
        return NULL;
    autoptr(kernel_symbols) kernel = options->store ? kernel_symbols_new() : NULL;
    autoptr(jit_symbols) jit = jit_symbols_new_past();
    autoptr(import) import = g_new0(struct import, 1);
    import->options = options;
    import->meta = perf_file_meta(file);
    import->tasks = tasks_new();
    import->late_chains = late_chains_new(add_sample, import);
    import->user.unread = unread_code_new();
    import->waiting = waiting_samples_new(import->user.unread, attempt_sample, import);
    import->cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    import->user.unwinder = unwinder_new();
    import->binary_ids = binary_ids_new(MAX_BINARY_IDS, NULL);
    import->user.files = mapped_files_new(import->meta, options->store, options->symbols,
                                          import->binary_ids, modified_ns(fd) ?: INT64_MAX);
    import->collector =
        collector_new(&(struct name_sources){import->binary_ids, kernel, jit, NULL});
    import->first_ns = UINT64_MAX;

    if (!read_records(import, file, error) ||
        !account_for_input(import, perf_file_damage(file), error))
        return NULL;
    struct profile *profile = collector_finish(g_steal_pointer(&import->collector));
    describe_profile(import, modified_ns(fd) ?: g_get_real_time() * 1000, profile);
    return profile;
}
