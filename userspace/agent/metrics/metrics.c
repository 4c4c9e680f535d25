#include "agent/metrics/metrics.h"

#include "profile/totals.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

struct usage {
    uint64_t cpu_ticks;
    uint64_t resident_pages;
};

/* Adds a process, its living descendants, and those that it has reaped. */
static void add_usage(const char *pid, struct usage *usage) /* NOLINT(misc-no-recursion) */
{
    /* Positions in /proc/PID/stat, counted from the one after the name. */
    enum {
        FIRST_TIME = 11,
        LAST_TIME = 14,
        RESIDENT = 21,
    };
    g_autofree char *stat_path = g_strdup_printf("/proc/%s/stat", pid), *stat = NULL;
    if (!g_file_get_contents(stat_path, &stat, NULL, NULL) || !strrchr(stat, ')'))
        return;
    g_auto(GStrv) fields = g_strsplit(strrchr(stat, ')') + 2, " ", -1);
    for (int i = 0; fields[i]; i++) {
        if (i >= FIRST_TIME && i <= LAST_TIME)
            usage->cpu_ticks += g_ascii_strtoull(fields[i], NULL, 10);
        if (i == RESIDENT)
            usage->resident_pages += g_ascii_strtoull(fields[i], NULL, 10);
    }

    g_autofree char *list_path = g_strdup_printf("/proc/%s/task/%s/children", pid, pid);
    g_autofree char *list = NULL;
    g_file_get_contents(list_path, &list, NULL, NULL);
    g_auto(GStrv) children = g_strsplit(list ? g_strstrip(list) : "", " ", -1);
    for (char **child = children; *child; child++)
        add_usage(*child, usage);
}

static void put_family(GString *text, const char *name, const char *help)
{
    g_string_append_printf(text, "# HELP unspool_%s %s\n# TYPE unspool_%s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void put(GString *text, const char *name, uint64_t value, const char *help)
{
    put_family(text, name, help);
    g_string_append_printf(text, "unspool_%s %" PRIu64 "\n", name, value);
}

static void put_sampling(GString *text, const struct profile_totals *totals)
{
    put(text, "samples_total", totals_samples(totals), "Samples taken.");
    put_family(text, "stops_total", "Samples, by the reason that their walk ended.");
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        g_string_append_printf(text, "unspool_stops_total{reason=\"%s\"} %" PRIu64 "\n",
                               stop_label(reason), totals->stops[reason]);
    put(text, "guessed_samples_total", totals->guessed, "Complete stacks with a guessed frame.");
    put(text, "deferred_samples_total", totals->deferred, "Samples finished in userspace.");
    put(text, "lost_samples_total", totals->lost, "Samples lost to a full buffer.");
    put(text, "throttles_total", totals->throttled, "Times that the kernel throttled sampling.");
    put(text, "table_bytes", totals->table_bytes, "Kernel memory that holds unwind tables.");
    put(text, "table_cache_hits_total", totals->tables_from_cache, "Tables read from the cache.");
    put(text, "table_cache_misses_total", totals->tables_built, "Tables built from a binary.");
}

static void put_history(GString *text, const struct history_totals *totals)
{
    put(text, "history_intervals", totals->intervals, "Intervals in the state folder.");
    put(text, "history_bytes", totals->bytes, "Disk space that they take.");
    put(text, "intervals_saved_total", totals->saved, "Intervals written.");
    put(text, "interval_write_failures_total", totals->write_failures, "Writes that failed.");
    put(text, "intervals_dropped_total", totals->dropped, "Intervals that could never be written.");
}

static void put_uploads(GString *text, const struct metrics *metrics)
{
#define FIELD(name) offsetof(struct upload_totals, name)
    static const struct {
        const char *name;
        size_t offset;
        const char *help;
    } families[] = {
        {"upload_backlog_intervals", FIELD(backlog), "Intervals waiting to be sent."},
        {"upload_expired_intervals_total", FIELD(expired), "Intervals that expired unsent."},
        {"upload_accepted_requests_total", FIELD(accepted), "Requests that the server took."},
        {"upload_rejected_requests_total", FIELD(rejected), "Requests that were given up."},
        {"upload_failed_requests_total", FIELD(failed), "Requests that had to be made again."},
        {"upload_sent_bytes_total", FIELD(sent_bytes), "Bytes in the bodies of requests."},
    };
    const GPtrArray *destinations = metrics->config->destinations;
    for (size_t row = 0; destinations->len && row < G_N_ELEMENTS(families); row++) {
        put_family(text, families[row].name, families[row].help);
        for (unsigned i = 0; i < destinations->len; i++)
            g_string_append_printf(
                text, "unspool_%s{destination=\"%s\"} %" PRIu64 "\n", families[row].name,
                ((const struct destination *)destinations->pdata[i])->name,
                G_STRUCT_MEMBER(uint64_t, &metrics->uploads[i], families[row].offset));
    }
}

static void put_usage(GString *text)
{
    /* A worker that is reaped while we count is missed, and a counter must never fall. */
    static uint64_t cpu_ticks;
    struct usage usage = {0};
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    add_usage(self ?: "self", &usage);
    cpu_ticks = MAX(cpu_ticks, usage.cpu_ticks);
    put_family(text, "cpu_seconds_total", "CPU time of the agent and its workers, without BPF.");
    g_string_append_printf(text, "unspool_cpu_seconds_total %.2f\n",
                           (double)cpu_ticks / (double)sysconf(_SC_CLK_TCK));
    put(text, "resident_memory_bytes", usage.resident_pages * (uint64_t)getpagesize(),
        "Resident memory of the agent and its workers; shared pages count for each.");
}

GString *metrics_format(const struct metrics *metrics)
{
    GString *text = g_string_new(NULL);
    put_family(text, "build_info", "The release that is running.");
    g_string_append(text, "unspool_build_info{version=\"" UNSPOOL_VERSION "\"} 1\n");
    put(text, "last_reload_successful", !metrics->reload_failed, "0 if the last reload failed.");
    put_sampling(text, &metrics->sampling);
    put_history(text, &metrics->history);
    put_uploads(text, metrics);
    put_usage(text);
    return text;
}
