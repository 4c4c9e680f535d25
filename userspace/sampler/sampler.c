#include "sampler/sampler.h"

#include "binaries/binary_ids.h"
#include "profile/origin.h"
#include "profile/totals.h"
#include "sampler/cgroups.h"
#include "sampler/clock.h"
#include "sampler/drain.h"
#include "sampler/events.h"
#include "sampler/preflight.h"
#include "sampler/sweep.h"
#include "sandbox/worker.h"
#include "stacks/jit_symbols.h"
#include "stacks/kernel_symbols.h"
#include "stacks/pod_labels.h"
#include "stacks/sent_codes.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Sampling starts without the tables that take longer than this: their samples are deferred. */
#define PRELOAD_WAIT_US (3 * G_TIME_SPAN_SECOND)
#define LAST_SAMPLES_WAIT_US (30 * G_TIME_SPAN_SECOND)

struct sampler {
    struct sampler_options options; /* its pointers are not kept */
    char *type;
    struct cgroups *cgroups;
    struct cgroup_paths *cgroup_paths;
    struct pod_labels *pods;
    struct program *program;
    struct binary_store *store;
    struct binary_ids *binary_ids;
    struct kernel_symbols *kernel_symbols;
    struct jit_symbols *jit_symbols;
    struct sent_codes *sent_codes;
    struct miss_handler *misses;
    struct live_profile *live;
    struct drain *drain;
    int64_t since_us, since_unix_us, stopped_us; /* of the profile being collected */
    struct profile_totals taken; /* the counters that never reset, at the last take */

    GMutex events_lock; /* for @events */
    struct events *events;
};

/* A new thread takes the signal mask of the one that starts it. */
static sigset_t block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

static void restore_signals(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

#define SIGNALS_BLOCKED \
    __attribute__((cleanup(restore_signals), unused)) sigset_t mask_ = block_signals()

static void on_tick(void *context)
{
    struct sampler *sampler = context;
    /* Opening events can take a while, and the drain must not wait. */
    if (!g_mutex_trylock(&sampler->events_lock))
        return;
    events_follow_cpus(sampler->events);
    g_mutex_unlock(&sampler->events_lock);
}

static void pace_pass(void *context)
{
    struct sampler *sampler = context;
    drain_now(sampler->drain);
    miss_handler_wait(sampler->misses, MISSES_HAVE_ROOM, G_TIME_SPAN_SECOND);
}

static void settle_pass(void *context)
{
    struct sampler *sampler = context;
    drain_now(sampler->drain);
    miss_handler_wait(sampler->misses, MISSES_SAMPLES_DONE, G_TIME_SPAN_SECOND);
}

static void sweep(struct sampler *sampler, uint64_t until_ns)
{
    if (modes[sampler->options.mode].times_waits)
        sweep_waits(sampler->program, until_ns,
                    &(struct sweep_hooks){pace_pass, settle_pass, sampler});
}

static void protect_process(void)
{
    /* Our memory is about to hold other people's stacks. */
    prctl(PR_SET_DUMPABLE, 0);
    /* There is an event for each CPU. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static bool load_program(struct sampler *sampler, const struct sampler_options *options,
                         const struct limits *limits, GError **error)
{
    uint64_t cgroup_id = 0;
    if (options->pid_count > MAX_TARGETS)
        return fail_usage(error, "at most %d processes can be named", MAX_TARGETS);
    if (!preflight_check(error) || !(sampler->events = events_new(options, error)) ||
        (options->scope == SCOPE_CGROUP &&
         !cgroups_find_id(sampler->cgroups, options->cgroup_path, &cgroup_id, error)))
        return false;
    sampler->program = program_load(options, limits, events_trigger(sampler->events),
                                    events_leave_cpus_out(sampler->events), error);
    if (!sampler->program ||
        !(sampler->cgroup_paths = cgroup_paths_open(sampler->program->skeleton, error)))
        return false;

    struct shared_state *shared = sampler->program->shared;
    shared->cgroup_id = cgroup_id;
    shared->period_ns = 1000000000 / options->frequency_hz;
    for (size_t i = 0; options->scope == SCOPE_PROCESSES && i < options->pid_count; i++)
        shared->targets[shared->target_count++] = (uint32_t)options->pids[i];
    if (options->scope == SCOPE_COMMAND)
        shared->awaited_pid = (uint32_t)options->pids[0];
    return true;
}

static bool start_threads(struct sampler *sampler, const struct sampler_options *options,
                          GError **error)
{
    sampler->binary_ids = binary_ids_new(TABLE_SLOTS, &sampler->program->shared->clock);
    struct name_sources sources = {sampler->binary_ids, sampler->kernel_symbols,
                                   sampler->jit_symbols, sampler->sent_codes};
    sampler->live = live_profile_new(options, &sources, sampler->cgroup_paths);
    sampler->misses = miss_handler_start(sampler->program, sampler->store, sampler->binary_ids,
                                         sampler->live, error);
    if (!sampler->misses)
        return false;
    sampler->drain =
        drain_start(sampler->program, sampler->live, sampler->misses, on_tick, sampler, error);
    return sampler->drain && workers_check_room(error);
}

struct sampler *sampler_open(const struct sampler_options *options, GError **error)
{
    SIGNALS_BLOCKED;
    protect_process();
    struct limits limits;
    if (!limits_compute(options, resources_now(), &limits, error))
        return NULL;
    workers_ration_memory(limits.worker_bytes, limits.lone_worker_bytes);
    autoptr(sampler) sampler = g_new0(struct sampler, 1);
    g_mutex_init(&sampler->events_lock);
    sampler->options = *options;
    sampler->type = g_strdup(modes[options->mode].type ?: options->event);
    sampler->cgroups = cgroups_new();
    sampler->pods = pod_labels_new(options->container_logs, options->node_name);
    sampler->kernel_symbols = kernel_symbols_new();
    sampler->jit_symbols = jit_symbols_new(limits.drain_period_ms);
    sampler->sent_codes = sent_codes_new(limits.code_bytes);
    sampler->store = binary_store_open(options->cache_dir);
    if (!load_program(sampler, options, &limits, error) || !start_threads(sampler, options, error))
        return NULL;
    sampler_preload(sampler, events_probed_files(sampler->events));
    return g_steal_pointer(&sampler);
}

void sampler_close(struct sampler *sampler)
{
    g_clear_pointer(&sampler->drain, drain_free);
    g_clear_pointer(&sampler->events, events_free);
    g_clear_pointer(&sampler->misses, miss_handler_free);
    g_clear_pointer(&sampler->live, live_profile_free);
    g_clear_pointer(&sampler->binary_ids, binary_ids_free);
    g_clear_pointer(&sampler->cgroup_paths, cgroup_paths_close);
    g_clear_pointer(&sampler->program, program_close);
    binary_store_close(sampler->store);
    sent_codes_free(sampler->sent_codes);
    jit_symbols_free(sampler->jit_symbols);
    kernel_symbols_free(sampler->kernel_symbols);
    pod_labels_free(sampler->pods);
    cgroups_free(sampler->cgroups);
    g_mutex_clear(&sampler->events_lock);
    g_free(sampler->type);
    g_free(sampler);
}

void sampler_preload(struct sampler *sampler, char **paths)
{
    for (; paths && *paths; paths++) {
        g_autofree struct file_report *report = g_new0(struct file_report, 1);
        if (!realpath(*paths, report->path) || !g_file_test(report->path, G_FILE_TEST_IS_REGULAR))
            continue;
        autofd int fd = open(report->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && program_file_key(sampler->program, fd, &report->key))
            miss_handler_report(sampler->misses, report);
    }
}

bool sampler_follow_target(struct sampler *sampler, GError **error)
{
    SIGNALS_BLOCKED;
    struct program *program = sampler->program;
    if (!program_follow_scope(program, error) ||
        (scans_processes(program, sampler->options.scope) &&
         !program_pass(program, PASS_SCAN_PROCESSES, pace_pass, sampler, error)))
        return false;
    drain_now(sampler->drain);
    miss_handler_wait(sampler->misses, MISSES_FILES_LOADED, PRELOAD_WAIT_US);
    return true;
}

bool sampler_start(struct sampler *sampler, GError **error)
{
    SIGNALS_BLOCKED;
    struct program *program = sampler->program;
    if (!sampler_follow_target(sampler, error) || !program_follow_scheduler(program, error))
        return false;
    sweep(sampler, (uint64_t)kernel_clock_ns());

    LOCK_SCOPE(&sampler->events_lock);
    if (!events_start(sampler->events, program, error) || !workers_check_descriptors(error))
        return false;
    sampler->since_us = g_get_monotonic_time();
    sampler->since_unix_us = g_get_real_time();
    program->shared->start_ns = (uint64_t)kernel_clock_ns();
    return true;
}

bool sampler_set_frequency(struct sampler *sampler, unsigned frequency_hz, GError **error)
{
    LOCK_SCOPE(&sampler->events_lock);
    sampler->program->shared->period_ns = 1000000000 / frequency_hz;
    return events_set_frequency(sampler->events, frequency_hz, error);
}

void sampler_stop(struct sampler *sampler)
{
    g_mutex_lock(&sampler->events_lock);
    sampler->stopped_us = g_get_monotonic_time();
    sampler->program->shared->stop_ns = (uint64_t)kernel_clock_ns();
    events_stop(sampler->events);
    live_profile_disown_heap(sampler->live, events_unwatched(sampler->events));
    g_mutex_unlock(&sampler->events_lock);

    sweep(sampler, sampler->program->shared->stop_ns);
    drain_now(sampler->drain);
    miss_handler_wait(sampler->misses, MISSES_SAMPLES_DONE, LAST_SAMPLES_WAIT_US);
    miss_handler_flush(sampler->misses);
}

char *sampler_describe_probes(struct sampler *sampler)
{
    return events_describe_probes(sampler->events);
}

/* Adds the counters that the collector does not keep, and returns their present values. */
static struct profile_totals add_counters(struct sampler *sampler, struct profile_totals *totals)
{
    struct binary_store_totals tables = binary_store_totals(sampler->store);
    struct profile_totals now = {
        .lost = sampler->program->shared->lost,
        .throttled = sampler->program->shared->throttled,
        .tables_built = tables.tables_built,
        .tables_from_cache = tables.tables_from_cache,
    };
    totals->lost = now.lost - sampler->taken.lost;
    totals->throttled = now.throttled - sampler->taken.throttled;
    totals->tables_built = now.tables_built - sampler->taken.tables_built;
    totals->tables_from_cache = now.tables_from_cache - sampler->taken.tables_from_cache;
    totals->table_bytes = miss_handler_table_bytes(sampler->misses);
    return now;
}

struct sampler_memory sampler_memory(struct sampler *sampler)
{
    const struct limits *limits = &sampler->program->limits;
    return (struct sampler_memory){
        limits->total_bytes, limits->heap_bytes, limits->lone_worker_bytes,
        miss_handler_held_bytes(sampler->misses), live_profile_finishing_bytes(sampler->live)};
}

struct profile_totals sampler_totals(struct sampler *sampler)
{
    struct profile_totals totals = live_profile_totals(sampler->live);
    add_counters(sampler, &totals);
    return totals;
}

/* The kernel varies a counter's period to keep the rate, and frequent events are subsampled. */
static int64_t mean_weight(const struct profile *profile)
{
    int64_t weight = 0, count = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        weight += profile_sample(profile, i)->weight;
        count += profile_sample(profile, i)->count;
    }
    return count ? (weight + count - 1) / count : 1;
}

struct profile *sampler_take(struct sampler *sampler)
{
    SIGNALS_BLOCKED;
    int64_t now_us = sampler->stopped_us ?: g_get_monotonic_time();
    int64_t now_unix_us = g_get_real_time();
    if (!sampler->stopped_us)
        sweep(sampler, (uint64_t)kernel_clock_ns());
    drain_now(sampler->drain);
    struct profile *profile = live_profile_take(sampler->live);
    sampler->taken = add_counters(sampler, &profile->totals);
    pod_labels_add(sampler->pods, profile);

    const struct mode *mode = &modes[sampler->options.mode];
    profile->type = profile_intern(profile, sampler->type);
    profile->unit = profile_intern(profile, mode->unit);
    profile->period = mode->source == SOURCE_ALLOCATORS ? 0
                      : g_str_equal(mode->unit, "count")
                          ? mean_weight(profile)
                          : (int64_t)sampler->program->shared->period_ns;
    origin_set_here(profile);
    profile->start_ns = sampler->since_unix_us * 1000;
    profile->duration_ns = (now_us - sampler->since_us) * 1000;
    sampler->since_us = now_us;
    sampler->since_unix_us = now_unix_us;
    return profile;
}
