#include "agent/agent.h"
#include "cli/verb.h"

#include <string.h>

static struct config_flags flags;
static gboolean only_check;

static gboolean note_flag(const char *option, const char *value, void *data, GError **error);

static const GOptionEntry setting_entries[] = {
#define X(name, key, letter, placeholder, help)                                  \
    {key,                                                                        \
     letter,                                                                     \
     (sizeof(placeholder) > 1 ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG) | \
         (SETTING_##name == SETTING_CGROUP ? OPTION_ONCE : 0),                   \
     G_OPTION_ARG_CALLBACK,                                                      \
     note_flag,                                                                  \
     help,                                                                       \
     sizeof(placeholder) > 1 ? (placeholder) : NULL},
    AGENT_SETTINGS(X)
#undef X
        {0},
};

/* Flags are kept as they were typed, because each reload applies them again. */
static gboolean note_flag(const char *option, const char *value, G_GNUC_UNUSED void *data,
                          G_GNUC_UNUSED GError **error)
{
    enum setting setting = 0;
    while (!g_str_equal(option + 2, setting_entries[setting].long_name) &&
           option[1] != setting_entries[setting].short_name)
        setting++;
    if (!flags.values[setting])
        flags.values[setting] = g_ptr_array_new();
    g_ptr_array_add(flags.values[setting], g_strdup(value ?: "yes"));
    return true;
}

static const GOptionEntry entries[] = {
    {"config", 0, 0, G_OPTION_ARG_FILENAME, &flags.path,
     "Read settings from FILE (default " CONFIG_DEFAULT_PATH ")", "FILE"},
    {"check", 0, 0, G_OPTION_ARG_NONE, &only_check, "Check the settings, print them and exit",
     NULL},
    {0},
};

static int run(char **operands, GError **error)
{
    if (operands[0]) {
        error_set(error, UNSPOOL_ERROR_USAGE,
                  "agent takes only options; see `unspool agent --help`");
        return VERB_FAILED;
    }
    if (!only_check)
        return agent_run(&flags, error) ? 0 : VERB_FAILED;
    autoptr(config) config = config_load(&flags, error);
    if (config)
        config_print(config, stdout);
    return config ? 0 : VERB_FAILED;
}

const struct verb verb_agent = {
    .name = "agent",
    .summary = "Profile continuously: keep a history, and upload it",
    .options = VERB_OPTIONS(entries, setting_entries),
    .run = run,
};
