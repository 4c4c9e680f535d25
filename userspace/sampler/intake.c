#include "sampler/intake.h"

#include <string.h>

/* A wait of which the stack or the end has come. A deferred stack can come after its end. */
struct open_wait {
    struct wait_end_record end; /* its tid and start_ns are the key */
    struct sample_record *sample;
    bool deferred;
};

struct intake {
    struct collector_sources sources;
    enum sampler_mode mode;
    bool timeline, from_tracepoint;
    int64_t unix_offset_ns; /* from CLOCK_MONOTONIC */

    GMutex lock; /* for the rest */
    struct collector *collector;
    struct cgroups *cgroups;
    GHashTable *open_waits;
};

static const char *const state_names[] = {
    [THREAD_RUNNING] = "running",
    [THREAD_ASLEEP] = "asleep",
    [THREAD_UNINTERRUPTIBLE] = "uninterruptible",
    [THREAD_RUNNABLE] = "runnable",
};

static guint hash_wait(const void *key)
{
    const struct open_wait *wait = key;
    return (guint)wait->end.start_ns ^ wait->end.tid;
}

static gboolean equal_waits(const void *a, const void *b)
{
    const struct open_wait *left = a, *right = b;
    return left->end.tid == right->end.tid && left->end.start_ns == right->end.start_ns;
}

static void free_wait(void *key)
{
    struct open_wait *wait = key;
    g_free(wait->sample);
    g_free(wait);
}

struct intake *intake_new(const struct sampler_options *options, bool from_tracepoint,
                          const struct collector_sources *sources, struct cgroups *cgroups)
{
    struct intake *intake = g_new(struct intake, 1);
    *intake = (struct intake){
        .sources = *sources,
        .mode = options->mode,
        .timeline = options->timeline,
        .from_tracepoint = from_tracepoint,
        .unix_offset_ns = (g_get_real_time() - g_get_monotonic_time()) * 1000,
        .collector = collector_new(sources),
        .cgroups = cgroups,
        .open_waits = g_hash_table_new_full(hash_wait, equal_waits, free_wait, NULL),
    };
    g_mutex_init(&intake->lock);
    return intake;
}

void intake_free(struct intake *intake)
{
    collector_free(intake->collector);
    g_hash_table_unref(intake->open_waits);
    g_mutex_clear(&intake->lock);
    g_free(intake);
}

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
        .from_tracepoint = waited || intake->from_tracepoint,
        .pid = header.pid,
        .tid = header.tid,
        .process = header.process,
        .thread = header.thread,
        .title = title,
        .cgroup = cgroups_path(intake->cgroups, header.cgroup_id),
        .state = waited || intake->mode == SAMPLE_WALL ? state_names[header.state] : NULL,
        .weight = (int64_t)header.weight,
        .time_ns = intake->timeline ? (int64_t)header.time_ns + intake->unix_offset_ns : 0,
    };
    collector_add(intake->collector, &sample);
}

/* A wait has two parts with one stack: until the thread is woken, and until it gets a CPU. */
static void collect_wait(struct intake *intake, const struct open_wait *wait)
{
    struct sample_header header = wait->sample->header;
    header.weight = wait->end.blocked_ns;
    if (header.weight)
        collect(intake, wait->sample, header, wait->deferred);
    header.state = THREAD_RUNNABLE;
    header.time_ns = wait->end.woken_ns;
    header.weight = wait->end.runnable_ns;
    if (header.weight)
        collect(intake, wait->sample, header, wait->deferred);
}

/* Takes @half's sample. */
static void add_half_wait(struct intake *intake, struct open_wait half)
{
    struct open_wait *other = g_hash_table_lookup(intake->open_waits, &half);
    if (!other || !other->sample == !half.sample) {
        g_hash_table_add(intake->open_waits, g_memdup2(&half, sizeof(half)));
        return;
    }
    if (half.sample) {
        other->sample = half.sample;
        other->deferred = half.deferred;
    } else {
        other->end = half.end;
    }
    collect_wait(intake, other);
    g_hash_table_remove(intake->open_waits, other);
}

void intake_sample(struct intake *intake, const struct sample_record *sample, bool deferred)
{
    const struct sample_header *header = &sample->header;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    if (header->state == THREAD_RUNNING)
        collect(intake, sample, *header, deferred);
    else
        add_half_wait(intake, (struct open_wait){{.tid = header->tid, .start_ns = header->time_ns},
                                                 g_memdup2(sample, sample_bytes(header)),
                                                 deferred});
}

void intake_wait_end(struct intake *intake, const struct wait_end_record *end)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    add_half_wait(intake, (struct open_wait){.end = *end});
}

void intake_cgroup(struct intake *intake, const struct cgroup_record *cgroup)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    cgroups_note(intake->cgroups, cgroup->id, cgroup->path);
}

struct profile_totals intake_totals(struct intake *intake)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    return *collector_totals(intake->collector);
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
