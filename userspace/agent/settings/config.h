/*
 * The agent's settings: the defaults, then the INI file, then the flags.
 *
 * Every flag is a key of the file's [agent] section. A configuration is immutable once loaded; a
 * reload makes another.
 */
#pragma once

#include "agent/settings/destination.h"
#include "base/scope.h"
#include "stacks/pod_labels.h"

#include <stdio.h>

#define CONFIG_DEFAULT_PATH "/etc/unspool/agent.conf"

/* X(NAME, key, short flag, placeholder, help). With no placeholder, the flag means "yes". */
#define AGENT_SETTINGS(X)                                                                          \
    X(FREQUENCY, "frequency", 'F', "HZ", "Samples a second on each CPU (default 19)")              \
    X(CGROUP, "cgroup", 0, "PATH", "Sample this cgroup and those below it, not the machine")       \
    X(OFF_CPU, "off-cpu", 0, "", "Record where threads wait, as well as where they run")           \
    X(CONTEXT, "context", 0, "", "Keep the trace IDs and labels that applications publish")        \
    X(NOHZ_FULL, "nohz-full", 0, "", "Sample the CPUs under nohz_full too, and so interrupt them") \
    X(INTERVAL, "interval", 0, "SECONDS", "The length of each capture (default 60)")               \
    X(STATE_DIR, "state-dir", 0, "DIR", "Where the history is kept (default /var/lib/unspool)")    \
    X(RETENTION_AGE, "retention-age", 0, "AGE", "How much history to keep (default 7d)")           \
    X(RETENTION_SIZE, "retention-size", 0, "SIZE", "The most disk for history (default 1G)")       \
    X(PUSH, "push", 0, "KIND=URL", "Upload to a pyroscope, otlp or parca server; repeatable")      \
    X(LABEL, "label", 0, "NAME=VALUE", "A label for every upload; repeatable")                     \
    X(DROP_LABELS, "drop-labels", 0, "KEY[,KEY]", "Labels to leave out of uploads, such as pod")   \
    X(CONTAINER_LOGS, "container-logs", 0, "DIR", CONTAINER_LOGS_HELP)                             \
    X(METRICS, "metrics", 0, "[ADDRESS:]PORT", "Serve Prometheus metrics, by default on loopback") \
    X(CACHE_DIR, "cache-dir", 0, "DIR", "Where unwind tables and names are cached")                \
    X(TABLE_MEMORY, "table-memory", 0, "SIZE", "The most kernel memory for unwind tables")         \
    X(SYMBOL_MEMORY, "symbol-memory", 0, "SIZE", "The symbolizer's budget (default 16M)")          \
    X(NAMES_ONLY, "names-only", 0, "", "Find function names only: no lines or inlined frames")

enum setting {
#define X(name, key, letter, placeholder, help) SETTING_##name,
    AGENT_SETTINGS(X)
#undef X
    SETTING_COUNT,
};

/* The command line: for each setting, NULL or the values given. */
struct config_flags {
    char *path; /* NULL for the default file, which need not exist */
    GPtrArray *values[SETTING_COUNT];
};

struct config {
    unsigned frequency_hz;
    char *cgroup; /* NULL for the machine */
    bool off_cpu;
    bool context;
    bool nohz_full;
    int64_t interval_ms;
    char *state_dir;
    int64_t retention_ms;
    bool retention_lacks_unit;
    uint64_t retention_bytes;
    GPtrArray *destinations; /* struct destination */
    GTree *labels;           /* name to value; always has "host" */
    uint64_t dropped_labels; /* a LABEL_BIT for each key that is not uploaded */
    char *container_logs;    /* NULL for the default */
    char *metrics_address;   /* numeric; NULL when metrics are off */
    uint16_t metrics_port;
    char *cache_dir;
    uint64_t table_memory_bytes;
    uint64_t symbol_memory_bytes;
    bool names_only;
};

struct config *config_load(const struct config_flags *flags, GError **error);
/* As config_load(), with @text for the file. */
struct config *config_parse(const char *text, const struct config_flags *flags, GError **error);
void config_free(struct config *config);
AUTOPTR_DEFINE(config, config_free)

/* The settings in force, one a line, without secrets. */
void config_print(const struct config *config, FILE *stream);

/* The state folder that an agent with no flags would use, as far as this user can tell. */
char *config_default_state_dir(void);
