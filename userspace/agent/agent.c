#include "agent/agent.h"

#include "agent/history/measures.h"
#include "agent/metrics/exporter.h"
#include "agent/metrics/metrics.h"
#include "agent/notify.h"
#include "agent/pod_needs.h"
#include "base/text.h"
#include "base/times.h"
#include "profile/totals.h"
#include "sampler/left_out_cpus.h"
#include "sampler/sampler.h"
#include "sandbox/worker.h"
#include "symbols/symbolize.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>

/* After this long, naming an interval does without debug information. */
#define NAMING_SECONDS 15
#define FINAL_NAMING_SECONDS 3
#define UPLOAD_GRACE_MS (3 * SECOND_MS)
#define OWN_MAPPING_BYTES (128 << 10)

struct agent {
    const struct config_flags *flags;
    struct config *config;
    struct history *history;
    struct sampler *sampler;
    struct exporter *exporter; /* NULL while metrics are off */
    GPtrArray *uploaders;      /* in step with config->destinations */
    int signals;

    int64_t opened_ms; /* when the open interval began, on the steady clock */
    int64_t due_ms;
    struct profile_totals totals; /* of the closed intervals */
    bool save_failed;
    bool reload_failed;
};

static volatile sig_atomic_t naming_is_late;

static void on_alarm(G_GNUC_UNUSED int number)
{
    naming_is_late = true;
}

static void name_and_save(struct agent *agent, struct profile *profile, unsigned naming_seconds)
{
    const struct config *config = agent->config;
    naming_is_late = false;
    alarm(naming_seconds);
    symbolize_profile(profile, &(struct symbolize_options){
                                   .cache_dir = config->cache_dir,
                                   .memory_bytes = config->symbol_memory_bytes,
                                   .names_only = config->names_only,
                                   .cancelled = &naming_is_late,
                               });
    alarm(0);

    g_autoptr(GError) error = NULL;
    struct retention retention = {config->retention_ms, config->retention_bytes};
    bool saved = history_save(agent->history, profile, &retention, &error);
    if (!saved && !agent->save_failed)
        notice("cannot save intervals; the latest will wait in memory: %s", error->message);
    if (saved && agent->save_failed)
        notice("saving intervals works again");
    agent->save_failed = !saved;
    for (unsigned i = 0; i < agent->uploaders->len; i++)
        uploader_wake(agent->uploaders->pdata[i]);
}

/* Ends the open interval, and begins the next. */
static struct profile *cut(struct agent *agent)
{
    int64_t now_ms = times_steady_ms(), end_ms = times_now_ms();
    struct profile *profile = sampler_take(agent->sampler);
    if (agent->config->off_cpu)
        measures_separate(profile);
    /* Dated by its end: a clock that jumped in mid-interval was most likely being put right. */
    profile->duration_ns = (now_ms - agent->opened_ms) * MILLISECOND_NS;
    profile->start_ns = end_ms * MILLISECOND_NS - profile->duration_ns;
    agent->opened_ms = now_ms;
    totals_add(&agent->totals, &profile->totals);
    return profile;
}

static void keep(struct agent *agent, struct profile *taken, unsigned naming_seconds)
{
    history_save_draft(agent->history, taken);
    name_and_save(agent, taken, naming_seconds);
    profile_free(taken);
    malloc_trim(0);
}

static void start_uploads(struct agent *agent)
{
    GPtrArray *destinations = agent->config->destinations;
    for (unsigned i = 0; i < destinations->len; i++)
        g_ptr_array_add(agent->uploaders,
                        uploader_start(destinations->pdata[i], agent->config, agent->history));
}

/* The grace lets a request finish, and a machine that will never return send its last interval. */
static void stop_uploads(struct agent *agent)
{
    for (unsigned i = 0; i < agent->uploaders->len; i++)
        uploader_finish(agent->uploaders->pdata[i], UPLOAD_GRACE_MS);
    g_ptr_array_set_size(agent->uploaders, 0);
}

static struct sampler *open_sampler(const struct config *config, GError **error)
{
    struct sampler_options options = {
        .mode = config->off_cpu ? SAMPLE_WALL : SAMPLE_CPU,
        .frequency_hz = config->frequency_hz,
        .scope = config->cgroup ? SCOPE_CGROUP : SCOPE_MACHINE,
        .cgroup_path = config->cgroup,
        .container_logs = config->container_logs,
        .node_name = g_tree_lookup(config->labels, "host"),
        .cache_dir = config->cache_dir,
        .table_memory_bytes = config->table_memory_bytes,
        .continuous = true,
        .context = config->context,
        .samples_nohz_full = config->nohz_full,
    };
    g_autofree char *spared = config->nohz_full ? NULL : nohz_full_list();
    if (spared)
        notice("leaving the CPUs under nohz_full alone (%s); `nohz-full = yes` samples them",
               spared);
    return sampler_open(&options, error);
}

static bool needs_new_sampler(const struct config *old, const struct config *new)
{
    return g_strcmp0(old->cgroup, new->cgroup) != 0 || old->off_cpu != new->off_cpu ||
           old->context != new->context || old->nohz_full != new->nohz_full ||
           g_strcmp0(old->container_logs, new->container_logs) != 0 ||
           g_strcmp0(old->cache_dir, new->cache_dir) != 0 ||
           old->table_memory_bytes != new->table_memory_bytes;
}

static bool metrics_move(const struct config *old, const struct config *new)
{
    return g_strcmp0(old->metrics_address, new->metrics_address) != 0 ||
           old->metrics_port != new->metrics_port;
}

static bool serve_metrics(struct agent *agent, const struct config *config, GError **error)
{
    g_clear_pointer(&agent->exporter, exporter_close);
    return !config->metrics_address ||
           (agent->exporter = exporter_open(config->metrics_address, config->metrics_port, error));
}

/* With no gap: a new sampler starts before the old one stops. */
static bool resample(struct agent *agent, const struct config *config, GError **error)
{
    autoptr(sampler) successor = NULL;
    if (needs_new_sampler(agent->config, config)) {
        successor = open_sampler(config, error);
        if (!successor || !sampler_start(successor, error))
            return false;
        sampler_stop(agent->sampler);
    } else if (config->frequency_hz == agent->config->frequency_hz) {
        return true;
    }
    struct profile *taken = cut(agent);
    bool changed = successor || sampler_set_frequency(agent->sampler, config->frequency_hz, error);
    keep(agent, taken, NAMING_SECONDS);
    if (successor) {
        sampler_close(agent->sampler);
        agent->sampler = g_steal_pointer(&successor);
    }
    return changed;
}

/* All of the new settings, or none. */
static bool reconfigure(struct agent *agent, GError **error)
{
    autoptr(config) config = config_load(agent->flags, error);
    if (!config)
        return false;
    if (!g_str_equal(config->state_dir, agent->config->state_dir))
        return fail(error, "state-dir changes only on a restart");
    bool moved = metrics_move(agent->config, config);
    if ((moved && !serve_metrics(agent, config, error)) || !resample(agent, config, error)) {
        if (moved)
            serve_metrics(agent, agent->config, NULL);
        return false;
    }
    stop_uploads(agent);
    config_free(agent->config);
    agent->config = g_steal_pointer(&config);
    agent->due_ms = agent->opened_ms + agent->config->interval_ms;
    start_uploads(agent);
    return true;
}

static void reload(struct agent *agent)
{
    g_autofree char *reloading =
        g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
    notify_send(reloading);
    g_autoptr(GError) error = NULL;
    agent->reload_failed = !reconfigure(agent, &error);
    if (agent->reload_failed)
        notice("keeping the old settings: %s", error->message);
    else
        notice("reloaded the settings");
    notify_send(agent->reload_failed ? "READY=1\nSTATUS=Sampling; the last reload failed"
                                     : "READY=1\nSTATUS=Sampling");
}

static void answer_exporter(struct agent *agent)
{
    g_autofree struct upload_totals *uploads = g_new(struct upload_totals, agent->uploaders->len);
    for (unsigned i = 0; i < agent->uploaders->len; i++)
        uploads[i] = uploader_totals(agent->uploaders->pdata[i]);
    struct metrics metrics = {agent->totals, history_totals(agent->history), agent->config, uploads,
                              agent->reload_failed};
    struct profile_totals open = sampler_totals(agent->sampler);
    totals_add(&metrics.sampling, &open);
    metrics.sampling.table_bytes = open.table_bytes;
    g_autoptr(GString) text = metrics_format(&metrics);
    exporter_answer(agent->exporter, text);
}

static void close_interval(struct agent *agent)
{
    keep(agent, cut(agent), NAMING_SECONDS);
    if (agent->exporter)
        exporter_revive(agent->exporter);
    /* Keep the beat; but after a stall, start a new one rather than catch up in slivers. */
    int64_t interval_ms = agent->config->interval_ms;
    bool on_time = agent->opened_ms - agent->due_ms < interval_ms / 2;
    agent->due_ms = (on_time ? agent->due_ms : agent->opened_ms) + interval_ms;
}

static bool loop(struct agent *agent, GError **error)
{
    for (;;) {
        notify_send("WATCHDOG=1");
        struct pollfd events[] = {
            {agent->signals, POLLIN, 0},
            {agent->exporter ? exporter_poll_fd(agent->exporter) : -1, POLLIN, 0},
            {workers_poll_fd(), POLLIN, 0},
        };
        int64_t left_ms = CLAMP(agent->due_ms - times_steady_ms(), 0, notify_watchdog_period_ms());
        poll(events, G_N_ELEMENTS(events), (int)left_ms);
        /* A new template would inherit the secrets in memory, so the whole agent must restart. */
        if (events[2].revents)
            return fail(error, "the process that starts workers was killed");
        if (events[1].revents)
            answer_exporter(agent);

        struct signalfd_siginfo received;
        if (events[0].revents && read(agent->signals, &received, sizeof(received)) > 0) {
            if (received.ssi_signo != SIGHUP)
                return true;
            reload(agent);
        }
        if (times_steady_ms() >= agent->due_ms)
            close_interval(agent);
    }
}

/* Before any thread starts, so that all inherit the mask. */
static bool catch_signals(struct agent *agent, GError **error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGALRM, on_alarm);
    /* Neither a closed log nor a limit on file size is a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    agent->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    return agent->signals >= 0 || fail_errno(error, "cannot catch signals");
}

static void tell_what_is_missing(const struct config *config)
{
    g_autoptr(GArray) findings = pod_needs_judge(config->container_logs, config->state_dir);
    for (unsigned i = 0; i < findings->len; i++)
        if (g_array_index(findings, struct finding, i).verdict != VERDICT_OK)
            notice("%s", g_array_index(findings, struct finding, i).text);
}

static bool start(struct agent *agent, GError **error)
{
    if (!workers_init(error) || !catch_signals(agent, error) ||
        !(agent->config = config_load(agent->flags, error)))
        return false;
    tell_what_is_missing(agent->config);
    if (!(agent->sampler = open_sampler(agent->config, error)) ||
        !(agent->history = history_open(agent->config->state_dir, error)) ||
        !serve_metrics(agent, agent->config, error) || !sampler_start(agent->sampler, error))
        return false;
    agent->opened_ms = times_steady_ms();
    agent->due_ms = agent->opened_ms + agent->config->interval_ms;
    notice("sampling %s at %u Hz into %s", agent->config->cgroup ?: "the machine",
           agent->config->frequency_hz, history_folder(agent->history));
    notify_send("READY=1\nSTATUS=Sampling");

    start_uploads(agent);
    autoptr(profile) draft = history_recover_draft(agent->history);
    if (draft)
        name_and_save(agent, draft, NAMING_SECONDS);
    malloc_trim(0);
    return true;
}

static bool finish(struct agent *agent, GError **error)
{
    notify_send("STOPPING=1");
    sampler_stop(agent->sampler);
    keep(agent, cut(agent), FINAL_NAMING_SECONDS);
    return !agent->save_failed || fail(error, "the last intervals could not be saved");
}

bool agent_run(const struct config_flags *flags, GError **error)
{
    /* Left to adapt, glibc keeps what large arrays grew out of, here and in every worker. */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    nohz_full_avoid();
    g_autoptr(GPtrArray) uploaders = g_ptr_array_new_with_free_func((GDestroyNotify)uploader_close);
    struct agent agent = {.flags = flags, .uploaders = uploaders, .signals = -1};
    bool done = start(&agent, error);
    if (done) {
        bool was_asked = loop(&agent, error);
        done = finish(&agent, was_asked ? error : NULL) && was_asked;
    }
    stop_uploads(&agent);
    g_clear_pointer(&agent.exporter, exporter_close);
    g_clear_pointer(&agent.history, history_close);
    g_clear_pointer(&agent.sampler, sampler_close);
    g_clear_pointer(&agent.config, config_free);
    fd_clear(&agent.signals);
    return done;
}
