#include "sampler/live_profile.h"

#include "binaries/binary_ids.h"
#include "sampler/clock.h"
#include "sampler/heap_ledger.h"
#include "stacks/sent_codes.h"
#include "tables/runtimes/merge.h"

struct live_profile {
    struct name_sources sources;
    bool labels_running, merges_waiting_threads, names_programs, timeline;
    int64_t unix_offset_ns; /* from the kernel side's clock */

    GMutex lock; /* for the rest */
    struct collector *collector;
    struct heap_ledger *heap; /* or NULL */
    struct cgroup_paths *cgroups;
};

static const char *const state_names[] = {
    [THREAD_RUNNING] = "running",
    [THREAD_ASLEEP] = "asleep",
    [THREAD_UNINTERRUPTIBLE] = "uninterruptible",
    [THREAD_RUNNABLE] = "runnable",
};

static const struct language_head *language_of(const struct sample_record *record)
{
    return record->header.section_words[SECTION_LANGUAGE]
               ? (const void *)SAMPLE_SECTION(record, SECTION_LANGUAGE)
               : NULL;
}

static bool expects_language_frames(struct live_profile *live, const struct sample_record *record,
                                    uint32_t binary_id)
{
    const struct binary *binary = binary_ids_describe(live->sources.binaries, binary_id)->binary;
    return binary && merge_expects_frames(&(struct merge_input){
                         .runtime = binary_runtime(binary),
                         .binary_id = binary_id,
                         .native_frames = SAMPLE_SECTION(record, SECTION_USER_FRAMES),
                         .native_depth = record->header.section_words[SECTION_USER_FRAMES],
                     });
}

/* A stack is complete only if both of its walks are. */
static enum stop_reason stop_of(struct live_profile *live, const struct sample_record *record)
{
    const struct language_head *head = language_of(record);
    if (!head || record->header.stop != STOP_COMPLETE)
        return record->header.stop;
    bool is_empty = record->header.section_words[SECTION_LANGUAGE] == LANGUAGE_WORDS(0);
    return head->stop == STOP_COMPLETE && is_empty &&
                   expects_language_frames(live, record, head->binary_id)
               ? STOP_LANGUAGE_BAD_FRAME
               : head->stop;
}

static struct walked_language decode_language(const struct sample_record *record,
                                              const struct language_head *head,
                                              enum stop_reason stop)
{
    size_t bytes = record->header.section_words[SECTION_LANGUAGE] * sizeof(uint64_t);
    return (struct walked_language){
        .space = head->space,
        .binary_id = head->binary_id,
        .both_whole = stop == STOP_COMPLETE,
        .entries = (const void *)(head + 1),
        .entry_count = (uint32_t)((bytes - sizeof(*head)) / sizeof(struct language_entry)),
        .native_sps = (const void *)SAMPLE_SECTION(record, SECTION_STACK_POINTERS),
    };
}

static uint32_t add_stack(struct live_profile *live, const struct sample_record *record,
                          enum stop_reason stop)
{
    static const enum own_frames own[] = {
        [FROM_TRACEPOINT] = OWN_TRACEPOINT, [FROM_TIMER] = OWN_TIMER};
    const struct sample_header *header = &record->header;
    const struct language_head *head = language_of(record);
    struct walked_language language =
        head ? decode_language(record, head, stop) : (struct walked_language){0};
    struct walked_stack stack = {
        .user_frames = SAMPLE_SECTION(record, SECTION_USER_FRAMES),
        .user_depth = header->section_words[SECTION_USER_FRAMES],
        .kernel_pcs = SAMPLE_SECTION(record, SECTION_KERNEL_PCS),
        .kernel_depth = header->section_words[SECTION_KERNEL_PCS],
        .own_frames = own[header->kernel_origin],
        .pid = header->pid,
        .language = language.entry_count ? &language : NULL,
    };
    return collector_add_stack(live->collector, &stack);
}

static char *title_of(const struct sample_record *record)
{
    size_t bytes = record->header.section_words[SECTION_TITLE] * sizeof(uint64_t);
    return bytes ? g_strchomp(g_strndup((const char *)SAMPLE_SECTION(record, SECTION_TITLE), bytes))
                 : NULL;
}

static int64_t unix_time_ns(const struct live_profile *live, uint64_t time_ns)
{
    return live->timeline ? (int64_t)time_ns + live->unix_offset_ns : 0;
}

static void add_part(struct live_profile *live, struct walked_sample *sample,
                     enum thread_state state, uint64_t time_ns, uint64_t weight)
{
    sample->state = state != THREAD_RUNNING || live->labels_running ? state_names[state] : NULL;
    sample->weight = (int64_t)weight;
    sample->time_ns = unix_time_ns(live, time_ns);
    if (weight)
        collector_add(live->collector, sample);
}

struct live_profile *live_profile_new(const struct sampler_options *options,
                                      const struct name_sources *sources,
                                      struct cgroup_paths *cgroups)
{
    struct live_profile *live = g_new(struct live_profile, 1);
    int64_t kernel_ns = kernel_clock_ns();
    *live = (struct live_profile){
        .sources = *sources,
        /* The agent's CPU samples are the same whether or not it also records waits. */
        .labels_running = modes[options->mode].times_waits && !options->continuous,
        /* A pool of idle threads would fill every interval. */
        .merges_waiting_threads = options->continuous,
        .names_programs = options->continuous,
        .timeline = options->timeline,
        .unix_offset_ns = g_get_real_time() * 1000 - kernel_ns,
        .collector = collector_new(sources),
        .cgroups = cgroups,
    };
    if (modes[options->mode].source == SOURCE_ALLOCATORS)
        live->heap = heap_ledger_new(options->heap_interval_bytes);
    g_mutex_init(&live->lock);
    return live;
}

void live_profile_free(struct live_profile *live)
{
    collector_free(live->collector);
    g_clear_pointer(&live->heap, heap_ledger_free);
    g_mutex_clear(&live->lock);
    g_free(live);
}

void live_profile_add(struct live_profile *live, const struct sample_record *record, bool deferred)
{
    struct sample_header header = record->header;
    /* A sweep sends some only to have their tables loaded. */
    if (!header.weight)
        return;
    header.process[NAME_BYTES - 1] = header.thread[NAME_BYTES - 1] = '\0';
    g_autofree char *title = title_of(record);
    LOCK_SCOPE(&live->lock);
    enum stop_reason stop = stop_of(live, record);
    if (header.state == THREAD_WAKING) {
        collector_add_waker(live->collector,
                            &(struct walked_waker){header.waker, add_stack(live, record, stop),
                                                   stop, header.is_outsider, header.process});
        return;
    }
    struct walked_sample sample = {
        .stack_id = add_stack(live, record, stop),
        .stop = stop,
        .deferred = deferred,
        .pid = header.pid,
        .tid = live->merges_waiting_threads && header.state != THREAD_RUNNING ? 0 : header.tid,
        .process = header.process,
        .thread = header.thread,
        .title = live->names_programs ? NULL : title,
        .executable = live->names_programs ? title : NULL,
        .context = header.section_words[SECTION_CONTEXT]
                       ? (const void *)SAMPLE_SECTION(record, SECTION_CONTEXT)
                       : NULL,
        .lock = header.lock,
        .waker = header.waker,
        .cgroup = header.cgroup_id ? cgroup_paths_find(live->cgroups, header.cgroup_id) : NULL,
    };
    if (live->heap) {
        sample.time_ns = unix_time_ns(live, header.time_ns);
        uint32_t row = collector_add_row(live->collector, &sample);
        heap_ledger_add_sample(live->heap, header.allocation, header.weight, row, header.pid,
                               header.time_ns);
        return;
    }
    /* A wait has two parts: until its thread is woken, and until it gets a CPU. */
    uint64_t first_weight = header.weight - header.runnable_ns;
    add_part(live, &sample, header.state, header.time_ns, first_weight);
    /* Such a wait was walked because its second part was long, which no waker is to blame for. */
    if (sample.waker == WAKER_UNKNOWN)
        sample.waker = WAKER_NONE;
    add_part(live, &sample, THREAD_RUNNABLE, header.time_ns + first_weight, header.runnable_ns);
}

void live_profile_add_heap(struct live_profile *live, const struct heap_record *record)
{
    LOCK_SCOPE(&live->lock);
    if (live->heap)
        heap_ledger_add_record(live->heap, record);
}

void live_profile_disown_heap(struct live_profile *live, const GArray *spans)
{
    LOCK_SCOPE(&live->lock);
    for (guint i = 0; live->heap && spans && i < spans->len; i++)
        heap_ledger_disown(live->heap, &g_array_index(spans, struct heap_span, i));
}

bool live_profile_add_code(struct live_profile *live, const struct code_record *record, size_t size)
{
    LOCK_SCOPE(&live->lock);
    return sent_codes_add(live->sources.codes, record->space, record->key, record + 1,
                          size - sizeof(*record));
}

struct profile_totals live_profile_totals(struct live_profile *live)
{
    LOCK_SCOPE(&live->lock);
    return *collector_totals(live->collector);
}

uint64_t live_profile_finishing_bytes(struct live_profile *live)
{
    LOCK_SCOPE(&live->lock);
    return collector_finishing_bytes(live->collector);
}

struct profile *live_profile_take(struct live_profile *live)
{
    struct collector *fresh = collector_new(&live->sources);
    g_mutex_lock(&live->lock);
    struct collector *full = live->collector;
    live->collector = fresh;
    autoptr(heap_ledger) heap = g_steal_pointer(&live->heap);
    g_mutex_unlock(&live->lock);
    if (!heap)
        return collector_finish(full);
    heap_ledger_describe(heap, collector_profile(full));
    g_autofree int64_t *values = heap_ledger_close(heap);
    return collector_finish_with(full, values);
}
