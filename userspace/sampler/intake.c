#include "sampler/intake.h"

#include "sampler/clock.h"

struct intake {
    struct collector_sources sources;
    enum sampler_mode mode;
    bool timeline;
    int64_t unix_offset_ns; /* from the kernel side's clock */

    GMutex lock; /* for the rest */
    struct collector *collector;
    struct cgroup_paths *cgroups;
};

static const char *const state_names[] = {
    [THREAD_RUNNING] = "running",
    [THREAD_ASLEEP] = "asleep",
    [THREAD_UNINTERRUPTIBLE] = "uninterruptible",
    [THREAD_RUNNABLE] = "runnable",
};

/* @header is @record's, or a part of its wait. */
static void collect(struct intake *intake, const struct sample_record *record,
                    struct sample_header header, bool deferred)
{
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
        .from_tracepoint = header.kernel_origin == FROM_TRACEPOINT,
        .from_timer = header.kernel_origin == FROM_TIMER,
        .pid = header.pid,
        .tid = header.tid,
        .process = header.process,
        .thread = header.thread,
        .title = title,
        .cgroup = header.cgroup_id ? cgroup_paths_find(intake->cgroups, header.cgroup_id) : NULL,
        .state = waited || intake->mode == SAMPLE_WALL ? state_names[header.state] : NULL,
        .weight = (int64_t)header.weight,
        .time_ns = intake->timeline ? (int64_t)header.time_ns + intake->unix_offset_ns : 0,
    };
    collector_add(intake->collector, &sample);
}

struct intake *intake_new(const struct sampler_options *options,
                          const struct collector_sources *sources, struct cgroup_paths *cgroups)
{
    struct intake *intake = g_new(struct intake, 1);
    int64_t kernel_ns = kernel_clock_ns();
    *intake = (struct intake){
        .sources = *sources,
        .mode = options->mode,
        .timeline = options->timeline,
        .unix_offset_ns = g_get_real_time() * 1000 - kernel_ns,
        .collector = collector_new(sources),
        .cgroups = cgroups,
    };
    g_mutex_init(&intake->lock);
    return intake;
}

void intake_free(struct intake *intake)
{
    collector_free(intake->collector);
    g_mutex_clear(&intake->lock);
    g_free(intake);
}

/* A wait has two parts with one stack: until its thread is woken, and until it gets a CPU. */
void intake_sample(struct intake *intake, const struct sample_record *sample, bool deferred)
{
    struct sample_header part = sample->header;
    LOCK_SCOPE(&intake->lock);
    part.weight -= part.runnable_ns;
    if (part.weight)
        collect(intake, sample, part, deferred);
    part.state = THREAD_RUNNABLE;
    part.time_ns += part.weight;
    part.weight = part.runnable_ns;
    if (part.weight)
        collect(intake, sample, part, deferred);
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
    struct collector *full = intake->collector;
    intake->collector = fresh;
    g_mutex_unlock(&intake->lock);
    return collector_finish(full);
}
