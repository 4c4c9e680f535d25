#include "cli/recording_options.h"

#include "base/text.h"
#include "base/times.h"
#include "bpf/probe_records.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "stacks/pod_labels.h"

#define DEFAULT_HZ 997
#define DEFAULT_MACHINE_HZ 99
/* The kernel's timer fires at most every 10 microseconds. */
#define MAX_HZ 100000
#define MIN_TABLE_BYTES 4096
#define DEFAULT_HEAP_INTERVAL_BYTES (64 << 10)

static struct {
    gboolean machine;
    char **pid_lists;
    char *cgroup;
    char *user;
    char *frequency;
    char *duration;
    char *mode;
    char *event;
    char **probes;
    char *heap_interval;
    char *memory;
    char *table_memory;
    char *container_logs;
    gboolean titles;
    gboolean context;
} given;

/* G_OPTION_ARG_FILENAME takes the bytes as they are, whatever the locale. */
const GOptionEntry recording_option_entries[] = {
    {"all", 'a', 0, G_OPTION_ARG_NONE, &given.machine, "Sample the whole machine", NULL},
    {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &given.pid_lists,
     "Sample these processes and their descendants", "PID[,PID]"},
    {"cgroup", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &given.cgroup,
     "Sample this cgroup and those below it", "PATH"},
    {"user", 0, 0, G_OPTION_ARG_FILENAME, &given.user,
     "Run the command as this user (default: the one who ran sudo)", "USER"},
    {"frequency", 'F', 0, G_OPTION_ARG_FILENAME, &given.frequency,
     "Samples a second on each CPU (default: 997; 99 for the whole machine)", "HZ"},
    {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &given.duration,
     "Stop after this long (default: when the target ends)", "SECONDS"},
    {"mode", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &given.mode,
     "Measure time running (cpu, the default), waiting (off-cpu) or both (wall); or memory",
     "cpu|off-cpu|wall|heap"},
    {"heap-interval", 0, 0, G_OPTION_ARG_FILENAME, &given.heap_interval,
     "Bytes allocated between a heap profile's samples (default: 64K)", "SIZE"},
    {"event", 'e', OPTION_ONCE, G_OPTION_ARG_FILENAME, &given.event,
     "Sample an event such as page-faults, cycles or a tracepoint", "EVENT"},
    {"probe", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.probes,
     "Count the calls of a function, or usdt:FILE:PROVIDER:NAME (repeatable)", "FILE:FUNCTION"},
    {"titles", 0, 0, G_OPTION_ARG_NONE, &given.titles,
     "Keep the titles that processes set, which can hold secrets", NULL},
    {"container-logs", 0, 0, G_OPTION_ARG_FILENAME, &given.container_logs, CONTAINER_LOGS_HELP,
     "DIR"},
    {"context", 0, 0, G_OPTION_ARG_NONE, &given.context,
     "Keep the trace IDs and labels that applications publish", NULL},
    {"memory", 0, 0, G_OPTION_ARG_FILENAME, &given.memory,
     "The most memory to use in all (default: 4G, or less if less is free)", "SIZE"},
    {"table-memory", 0, 0, G_OPTION_ARG_FILENAME, &given.table_memory,
     "Kernel memory for unwind tables", "SIZE"},
    {0},
};

/* Commas or spaces, so that both `pgrep -d,` and `pidof` can supply the list. */
static bool parse_pids(struct sampler_options *options, GError **error)
{
    g_autofree char *joined = g_strjoinv(",", given.pid_lists);
    g_auto(GStrv) words = g_strsplit_set(joined, ", \t\r\n", 0);
    static pid_t *pids;
    options->pids = pids = g_new(pid_t, g_strv_length(words));
    for (char **word = words; *word; word++) {
        guint64 pid;
        if (!**word)
            continue;
        if (!g_ascii_string_to_unsigned(*word, 10, 1, G_MAXINT, &pid, NULL))
            return fail_usage(error, "-p takes process IDs, not '%s'", *word);
        pids[options->pid_count++] = (pid_t)pid;
    }
    return options->pid_count > 0 || fail_usage(error, "-p was given no process ID");
}

static bool parse_target(bool machine_by_default, struct recording_options *options, GError **error)
{
    bool has_command = options->command[0] != NULL;
    int targets = !!given.machine + !!given.pid_lists + !!given.cgroup + has_command;
    if (targets > 1)
        return fail_usage(error, "give only one of -a, -p, --cgroup and a command%s",
                          has_command ? "; -d SECONDS limits the time" : "");
    if (targets == 0 && !machine_by_default)
        return fail_usage(error, "say what to record: -a, -p PID, --cgroup PATH or -- COMMAND");
    if (given.user && !has_command)
        return fail_usage(error, "--user applies only to a command");

    options->sampler.scope = SCOPE_MACHINE;
    if (has_command)
        options->sampler.scope = SCOPE_COMMAND;
    else if (given.cgroup)
        options->sampler.scope = SCOPE_CGROUP;
    else if (given.pid_lists)
        options->sampler.scope = SCOPE_PROCESSES;
    return !given.pid_lists || parse_pids(&options->sampler, error);
}

static bool parse_mode(struct sampler_options *options, GError **error)
{
    if (!!given.mode + !!given.event + !!given.probes > 1)
        return fail_usage(error, "give only one of --mode, -e and --probe");
    if (given.event || given.probes) {
        options->mode = given.event ? SAMPLE_EVENT : SAMPLE_PROBES;
        return true;
    }
    g_autoptr(GString) known = g_string_new(NULL);
    for (options->mode = 0; options->mode < SAMPLE_MODE_COUNT; options->mode++) {
        const char *name = modes[options->mode].option;
        if (name && g_ascii_strcasecmp(given.mode ?: "cpu", name) == 0)
            return true;
        if (name)
            g_string_append_printf(known, "%s%s", known->len ? ", " : "", name);
    }
    return fail_usage(error, "--mode is one of %s, not '%s'", known->str, given.mode);
}

static bool parse_heap(bool is_live_view, struct sampler_options *options, GError **error)
{
    uint64_t *bytes = &options->heap_interval_bytes;
    *bytes = DEFAULT_HEAP_INTERVAL_BYTES;
    if (options->mode != SAMPLE_HEAP)
        return !given.heap_interval || fail_usage(error, "--heap-interval needs --mode heap");
    if (is_live_view)
        return fail_usage(error, "only `unspool record` has --mode heap");
    if (options->scope == SCOPE_MACHINE)
        return fail_usage(error, "--mode heap slows every allocation, so it takes -p, --cgroup or "
                                 "a command, and not -a");
    if (given.frequency)
        return fail_usage(error, "--mode heap samples by bytes: give --heap-interval, not -F");
    return (!given.heap_interval || text_parse_size(given.heap_interval, bytes, error)) &&
           ((*bytes && *bytes <= HEAP_MAX_INTERVAL_BYTES) ||
            fail_usage(error, "--heap-interval takes a size from 1B to 1G"));
}

static bool parse_frequency(struct sampler_options *options, GError **error)
{
    guint64 hz = options->scope == SCOPE_MACHINE ? DEFAULT_MACHINE_HZ : DEFAULT_HZ;
    if (given.frequency &&
        !g_ascii_string_to_unsigned(g_strstrip(given.frequency), 10, 1, MAX_HZ, &hz, NULL))
        return fail_usage(error, "-F takes a whole number from 1 to %d, not '%s'", MAX_HZ,
                          given.frequency);
    options->frequency_hz = (unsigned)hz;
    return true;
}

static bool parse_duration(double *seconds, GError **error)
{
    int64_t duration_ms = 0;
    bool parsed = times_parse_duration(given.duration, &duration_ms, NULL);
    *seconds = (double)duration_ms / SECOND_MS;
    return (parsed && *seconds > 0 && *seconds < G_MAXINT) ||
           fail_usage(error, "-d takes a time such as 30, 0.5 or 5m, not '%s'", given.duration);
}

static bool parse_memory(uint64_t *bytes, GError **error)
{
    return text_parse_size(given.memory, bytes, error) &&
           (*bytes || fail_usage(error, "--memory takes a size such as 512M"));
}

static bool parse_table_memory(uint64_t *bytes, GError **error)
{
    return text_parse_size(given.table_memory, bytes, error) &&
           (*bytes >= MIN_TABLE_BYTES ||
            fail_usage(error, "--table-memory %s holds no table; give a size such as 64M",
                       given.table_memory));
}

bool recording_options_get(char **operands, bool machine_by_default,
                           struct recording_options *options, GError **error)
{
    *options = (struct recording_options){
        .sampler = {.event = given.event,
                    .probes = given.probes,
                    .cgroup_path = given.cgroup,
                    .container_logs = given.container_logs,
                    .cache_dir = symbol_options.cache_dir,
                    .context = given.context,
                    .titles = given.titles},
        .is_default_mode = !given.mode && !given.event && !given.probes,
        .command = operands,
        .user = given.user,
    };
    return parse_target(machine_by_default, options, error) &&
           parse_mode(&options->sampler, error) &&
           parse_heap(machine_by_default, &options->sampler, error) &&
           parse_frequency(&options->sampler, error) &&
           (!given.duration || parse_duration(&options->duration_seconds, error)) &&
           (!given.container_logs || pod_labels_check(given.container_logs, error)) &&
           (!given.memory || parse_memory(&options->sampler.memory_bytes, error)) &&
           (!given.table_memory || parse_table_memory(&options->sampler.table_memory_bytes, error));
}
