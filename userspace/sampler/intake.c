#include "sampler/intake.h"

#include "sampler/clock.h"
#include "sampler/waits.h"

struct intake {
    struct collector_sources sources;
    enum sampler_mode mode;
    bool timeline, from_tracepoint;
    int64_t unix_offset_ns; /* from the kernel side's clock */

    GMutex lock; /* for the rest */
    struct collector *collector;
    struct cgroup_paths *cgroups;
    struct waits *waits;
};

static const char *const state_names[] = {
    [THREAD_RUNNING] = "running",
    [THREAD_ASLEEP] = "asleep",
    [THREAD_UNINTERRUPTIBLE] = "uninterruptible",
    [THREAD_RUNNABLE] = "runnable",
};

/* @header is @record's, or a part of its wait. */
static void collect(const struct sample_record *record, struct sample_header header, bool deferred,
                    void *context)
{
    struct intake *intake = context;
    header.process[NAME_BYTES - 1] = header.thread[NAME_BYTES - 1] = '\0';
    const uint64_t *kernel_pcs = record->words + header.user_depth;
    g_autofree char *title = NULL;
    if (header.title_words)
        title = g_strchomp(g_strndup((const char *)(kernel_pcs + header.kernel_depth),
                                     header.title_words * sizeof(uint64_t)));
    bool waited = header.state != THREAD_RUNNING;
    struct walked_sample sample = {
        .user_frames = record->words,
        .user_depth = header.user_depth,
        .kernel_pcs = kernel_pcs,
        .kernel_depth = header.kernel_depth,
        .stop = header.stop,
        .deferred = deferred,
        .from_tracepoint = waited || intake->from_tracepoint,
        .pid = header.pid,
        .tid = header.tid,
        .process = header.process,
        .thread = header.thread,
        .title = title,
        .cgroup = cgroup_paths_find(intake->cgroups, header.cgroup_id),
        .state = waited || intake->mode == SAMPLE_WALL ? state_names[header.state] : NULL,
        .weight = (int64_t)header.weight,
        .time_ns = intake->timeline ? (int64_t)header.time_ns + intake->unix_offset_ns : 0,
    };
    collector_add(intake->collector, &sample);
}

struct intake *intake_new(const struct sampler_options *options, bool from_tracepoint,
                          const struct collector_sources *sources, struct cgroup_paths *cgroups)
{
    struct intake *intake = g_new(struct intake, 1);
    int64_t kernel_ns = kernel_clock_ns();
    *intake = (struct intake){
        .sources = *sources,
        .mode = options->mode,
        .timeline = options->timeline,
        .from_tracepoint = from_tracepoint,
        .unix_offset_ns = g_get_real_time() * 1000 - kernel_ns,
        .collector = collector_new(sources),
        .cgroups = cgroups,
        .waits = waits_new(collect, intake),
    };
    g_mutex_init(&intake->lock);
    return intake;
}

void intake_free(struct intake *intake)
{
    collector_free(intake->collector);
    waits_free(intake->waits);
    g_mutex_clear(&intake->lock);
    g_free(intake);
}

void intake_sample(struct intake *intake, const struct sample_record *sample, bool deferred)
{
    LOCK_SCOPE(&intake->lock);
    if (sample->header.state == THREAD_RUNNING)
        collect(sample, sample->header, deferred, intake);
    else
        waits_add_stack(intake->waits, sample, deferred);
}

void intake_wait_end(struct intake *intake, const struct wait_end_record *end)
{
    LOCK_SCOPE(&intake->lock);
    waits_add_end(intake->waits, end);
}

struct profile_totals intake_totals(struct intake *intake)
{
    LOCK_SCOPE(&intake->lock);
    return *collector_totals(intake->collector);
}

uint64_t intake_finishing_bytes(struct intake *intake)
{
    LOCK_SCOPE(&intake->lock);
    return collector_finishing_bytes(intake->collector);
}

struct profile *intake_take(struct intake *intake)
{
    struct collector *fresh = collector_new(&intake->sources);
    g_mutex_lock(&intake->lock);
    waits_flush(intake->waits);
    struct collector *full = intake->collector;
    intake->collector = fresh;
    g_mutex_unlock(&intake->lock);
    return collector_finish(full);
}
