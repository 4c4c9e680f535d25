#include "agent/settings/config.h"

#include "agent/settings/ini.h"
#include "base/times.h"
#include "profile/label_keys.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#define MAX_DESTINATIONS 8
#define MAX_LABELS 20 /* Pyroscope takes 30 in a series, ours and its own included */
#define MAX_LABEL_BYTES 1024
#define MAX_FREQUENCY_HZ 10000

static const char *const setting_keys[] = {
#define X(name, key, letter, placeholder, help) key,
    AGENT_SETTINGS(X)
#undef X
};

static int compare_names(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return strcmp(a, b);
}

static struct config *config_new(void)
{
    struct config *config = g_new(struct config, 1);
    *config = (struct config){
        .frequency_hz = 19,
        .interval_ms = MINUTE_MS,
        .state_dir = g_strdup(g_getenv("STATE_DIRECTORY") ?: "/var/lib/unspool"),
        .retention_ms = 7 * DAY_MS,
        .retention_bytes = 1 << 30,
        .destinations = g_ptr_array_new_with_free_func((GDestroyNotify)destination_free),
        .labels = g_tree_new_full(compare_names, NULL, g_free, g_free),
        .cache_dir = g_strdup(g_getenv("CACHE_DIRECTORY")),
        .symbol_memory_bytes = 16 << 20,
    };
    char *host = g_str_to_ascii(g_get_host_name(), "C");
    g_tree_insert(config->labels, g_strdup("host"), g_strdelimit(host, ",{}", '_'));
    return config;
}

void config_free(struct config *config)
{
    g_free(config->cgroup);
    g_free(config->state_dir);
    g_ptr_array_unref(config->destinations);
    g_tree_unref(config->labels);
    g_free(config->container_logs);
    g_free(config->metrics_address);
    g_free(config->cache_dir);
    g_free(config);
}

static bool set_label(struct config *config, const char *name, const char *value, GError **error)
{
    if (!g_regex_match_simple("^(?!__)[A-Za-z_][A-Za-z0-9_]{0,127}$", name, G_REGEX_RAW, 0))
        return fail_usage(error, "'%s' is not a label's name: use letters, digits and '_'", name);
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++)
        if (g_strcmp0(name, label_info(key)->series_name) == 0 && !label_is_of_pod(key))
            return fail_usage(error, "the agent sets the label '%s' itself", name);
    if (!*value || strlen(value) > MAX_LABEL_BYTES || !g_utf8_validate(value, -1, NULL))
        return fail_usage(error, "a label's value is 1 to %d bytes of UTF-8", MAX_LABEL_BYTES);
    g_tree_insert(config->labels, g_strdup(name), g_strdup(value));
    return g_tree_nnodes(config->labels) <= MAX_LABELS ||
           fail_usage(error, "there are more than %d labels", MAX_LABELS);
}

static bool set_label_pair(struct config *config, const char *pair, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(pair, "=", 2);
    if (g_strv_length(halves) != 2)
        return fail_usage(error, "'%s' is not NAME=VALUE", pair);
    return set_label(config, halves[0], halves[1], error);
}

/* NULL for a key that is never sent, or must be. */
static const char *droppable_name(enum label_key key)
{
    if (key == LABEL_STATE)
        return NULL;
    return key == LABEL_TRACE_ID ? label_info(key)->name : label_info(key)->series_name;
}

static bool drop_label(struct config *config, const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++) {
        const char *sent_as = droppable_name(key);
        if (!sent_as)
            continue;
        if (g_ascii_strcasecmp(name, sent_as) == 0) {
            config->dropped_labels |= LABEL_BIT(key);
            return true;
        }
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", sent_as);
    }
    return fail_usage(error, "'%s' is not one of %s", name, known->str);
}

static bool drop_labels(struct config *config, const char *list, GError **error)
{
    g_auto(GStrv) names = g_strsplit_set(list, ",; \t", 0);
    for (char **name = names; *name; name++)
        if (**name && !drop_label(config, *name, error))
            return false;
    return true;
}

static struct destination *find_destination(const struct config *config, const char *name)
{
    for (unsigned i = 0; i < config->destinations->len; i++) {
        struct destination *destination = config->destinations->pdata[i];
        if (g_str_equal(destination->name, name))
            return destination;
    }
    return NULL;
}

/* Takes @destination, which is NULL after an error. One that is given twice counts once. */
static bool add_destination(struct config *config, struct destination *destination, GError **error)
{
    if (!destination)
        return false;
    if (find_destination(config, destination->name))
        destination_free(destination);
    else
        g_ptr_array_add(config->destinations, destination);
    return config->destinations->len <= MAX_DESTINATIONS ||
           fail_usage(error, "there are more than %d destinations", MAX_DESTINATIONS);
}

static bool set_metrics(struct config *config, const char *value, GError **error)
{
    if (!*value || g_ascii_strcasecmp(value, "off") == 0)
        return ini_set_string(&config->metrics_address, "");
    const char *colon = strrchr(value, ':');
    g_autofree char *host = g_strndup(value, colon ? (size_t)(colon - value) : 0);
    g_strstrip(g_strdelimit(host, "[]", ' '));
    const char *address = !*host || g_ascii_strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    struct in6_addr parsed;
    guint64 port;
    if (!g_ascii_string_to_unsigned(colon ? colon + 1 : value, 10, 1, UINT16_MAX, &port, NULL) ||
        /* Brackets may hold either kind, so that a template need not know which it will get. */
        !(inet_pton(AF_INET, address, &parsed) ||
          (*value == '[' && inet_pton(AF_INET6, address, &parsed))))
        return fail_usage(error, "'%s' is not PORT, IPV4:PORT, [IPV6]:PORT or off", value);
    config->metrics_port = (uint16_t)port;
    return ini_set_string(&config->metrics_address, address);
}

static bool set_frequency(struct config *config, const char *value, GError **error)
{
    guint64 frequency_hz;
    if (!g_ascii_string_to_unsigned(value, 10, 1, MAX_FREQUENCY_HZ, &frequency_hz, NULL))
        return fail_usage(error, "'%s' is not a number from 1 to %d", value, MAX_FREQUENCY_HZ);
    config->frequency_hz = (unsigned)frequency_hz;
    return true;
}

/* An empty path is more likely an unset variable than a wish to sample the whole machine. */
static bool set_path(char **field, const char *value, GError **error)
{
    return *value ? ini_set_string(field, value) : fail_usage(error, "the path is empty");
}

static bool set(struct config *config, enum setting setting, const char *value, GError **error)
{
    switch (setting) {
    case SETTING_FREQUENCY:
        return set_frequency(config, value, error);
    case SETTING_CGROUP:
        return set_path(&config->cgroup, value, error);
    case SETTING_INTERVAL:
        return ini_set_duration(&config->interval_ms, value, "50ms", "1h", error);
    case SETTING_STATE_DIR:
        return set_path(&config->state_dir, value, error);
    case SETTING_RETENTION_AGE:
        config->retention_lacks_unit = !strpbrk(value, G_CSET_a_2_z G_CSET_A_2_Z);
        return ini_set_duration(&config->retention_ms, value, "1s", "3650d", error);
    case SETTING_RETENTION_SIZE:
        return ini_set_size(&config->retention_bytes, value, "4K", "1024G", error);
    case SETTING_PUSH:
        return add_destination(config, destination_parse(value, error), error);
    case SETTING_LABEL:
        return set_label_pair(config, value, error);
    case SETTING_DROP_LABELS:
        return drop_labels(config, value, error);
    case SETTING_CONTAINER_LOGS:
        return set_path(&config->container_logs, value, error);
    case SETTING_METRICS:
        return set_metrics(config, value, error);
    case SETTING_CACHE_DIR:
        return set_path(&config->cache_dir, value, error);
    case SETTING_TABLE_MEMORY:
        return ini_set_size(&config->table_memory_bytes, value, "4K", "16G", error);
    case SETTING_SYMBOL_MEMORY:
        return ini_set_size(&config->symbol_memory_bytes, value, "4M", "64G", error);
    case SETTING_OFF_CPU:
        return ini_set_bool(&config->off_cpu, value, error);
    case SETTING_CONTEXT:
        return ini_set_bool(&config->context, value, error);
    case SETTING_NOHZ_FULL:
        return ini_set_bool(&config->nohz_full, value, error);
    case SETTING_NAMES_ONLY:
        return ini_set_bool(&config->names_only, value, error);
    case SETTING_COUNT:
        break;
    }
    return fail_usage(error, "unknown key");
}

static bool set_agent_key(struct config *config, const char *key, const char *value, GError **error)
{
    enum setting setting = 0;
    while (setting < SETTING_COUNT && !g_str_equal(key, setting_keys[setting]))
        setting++;
    if (setting != SETTING_PUSH && setting != SETTING_LABEL)
        return set(config, setting, value, error);

    g_auto(GStrv) items = g_regex_split_simple("[,;]?\\s+|[,;](?=\\w+=)", value, 0, 0);
    for (char **item = items; *item; item++)
        if (!set(config, setting, *item, error))
            return false;
    return true;
}

static bool set_entry(const char *section, const char *typed_key, const char *value, void *context,
                      GError **error)
{
    struct config *config = context;
    if (g_str_equal(section, "labels"))
        return set_label(config, typed_key, value, error);

    g_autofree char *key = g_strdelimit(g_ascii_strdown(typed_key, -1), "_", '-');
    if (g_str_equal(section, "agent"))
        return set_agent_key(config, key, value, error);
    if (!g_str_has_prefix(section, "push "))
        return fail_usage(error, "[%s] is not [agent], [labels] or [push NAME]", section);

    const char *name = section + strlen("push") + strspn(section + strlen("push"), " ");
    return add_destination(config, destination_new(name, error), error) &&
           destination_set(find_destination(config, name), key, value, error);
}

static bool set_flags(struct config *config, const struct config_flags *flags, GError **error)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        for (unsigned i = 0; flags->values[setting] && i < flags->values[setting]->len; i++)
            if (!set(config, setting, flags->values[setting]->pdata[i], error)) {
                g_prefix_error(error, "--%s: ", setting_keys[setting]);
                return false;
            }
    return true;
}

/* Pyroscope's `name{key=value,...}` has no way to escape anything. */
static bool check_pyroscope_labels(GTree *labels, GError **error)
{
    for (GTreeNode *node = g_tree_node_first(labels); node; node = g_tree_node_next(node))
        if (strpbrk(g_tree_node_value(node), ",{}"))
            return fail_usage(error, "Pyroscope cannot take ',', '{' or '}' in the label '%s'",
                              (char *)g_tree_node_key(node));
    return true;
}

static bool check_destinations(const struct config *config, GError **error)
{
    for (unsigned i = 0; i < config->destinations->len; i++) {
        const struct destination *destination = config->destinations->pdata[i];
        if (!destination_check(destination, error) ||
            (destination->kind == STORE_PYROSCOPE &&
             !check_pyroscope_labels(config->labels, error))) {
            g_prefix_error(error, "[push %s]: ", destination->name);
            return false;
        }
    }
    return true;
}

/* Whoever writes `retention-age = 30` means days. Taken as seconds, it would delete the history. */
static bool check_retention(const struct config *config, GError **error)
{
    double number = (double)config->retention_ms / SECOND_MS;
    return !config->retention_lacks_unit || config->retention_ms >= 10 * config->interval_ms ||
           fail_usage(error, "retention-age: '%g' could be seconds or days; write %gs or %gd",
                      number, number, number);
}

struct config *config_parse(const char *text, const struct config_flags *flags, GError **error)
{
    autoptr(config) config = config_new();
    if (!ini_parse(text, "agent", set_entry, config, error)) {
        g_prefix_error(error, "%s: ", flags->path ?: CONFIG_DEFAULT_PATH);
        return NULL;
    }
    if (!set_flags(config, flags, error) || !check_retention(config, error) ||
        !check_destinations(config, error))
        return NULL;
    return g_steal_pointer(&config);
}

struct config *config_load(const struct config_flags *flags, GError **error)
{
    if (!flags->path && access(CONFIG_DEFAULT_PATH, F_OK) != 0 && errno == ENOENT)
        return config_parse("", flags, error);
    g_autofree char *text = ini_read_text(flags->path ?: CONFIG_DEFAULT_PATH, error);
    return text ? config_parse(text, flags, error) : NULL;
}

void config_print(const struct config *config, FILE *stream)
{
    fprintf(stream, "sampling: %s at %u Hz, in intervals of %g s\n",
            config->cgroup ?: "the whole machine", config->frequency_hz,
            (double)config->interval_ms / SECOND_MS);
    if (config->off_cpu)
        fputs("off-cpu: yes\n", stream);
    if (config->context)
        fputs("context: yes\n", stream);
    if (config->nohz_full)
        fputs("nohz-full: yes\n", stream);

    fprintf(stream, "history: %s, for %g h or up to %g MiB\n", config->state_dir,
            (double)config->retention_ms / HOUR_MS, (double)config->retention_bytes / (1 << 20));
    fprintf(stream, "names: %s\n",
            config->names_only ? "functions" : "functions, lines and inlining");
    if (config->metrics_address)
        fprintf(stream, "metrics: %s port %u\n", config->metrics_address, config->metrics_port);
    for (unsigned i = 0; i < config->destinations->len; i++) {
        const struct destination *destination = config->destinations->pdata[i];
        fprintf(stream, "push: %s to %s\n", destination->name, destination->url);
    }
    for (GTreeNode *node = g_tree_node_first(config->labels); node; node = g_tree_node_next(node))
        fprintf(stream, "label: %s=%s\n", (char *)g_tree_node_key(node),
                (char *)g_tree_node_value(node));
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++)
        if (config->dropped_labels & LABEL_BIT(key))
            fprintf(stream, "dropped label: %s\n", droppable_name(key));
    if (config->container_logs)
        fprintf(stream, "container-logs: %s\n", config->container_logs);
}

static bool note_state_dir(const char *section, const char *key, const char *value, void *context,
                           G_GNUC_UNUSED GError **error)
{
    g_autofree char *name = g_strdelimit(g_ascii_strdown(key, -1), "_", '-');
    if (g_str_equal(section, "agent") && g_str_equal(name, setting_keys[SETTING_STATE_DIR]))
        set_path(context, value, NULL);
    return true;
}

char *config_default_state_dir(void)
{
    autoptr(config) defaults = config_new();
    g_autofree char *text = ini_read_text(CONFIG_DEFAULT_PATH, NULL);
    ini_parse(text ?: "", "agent", note_state_dir, &defaults->state_dir, NULL);
    return g_steal_pointer(&defaults->state_dir);
}
