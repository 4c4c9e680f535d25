#include "cli/spelled_options.h"

#include <stdbool.h>

static void spell(GString *text, const char *name, const char *value)
{
    g_string_append_printf(text, "%s--%s", text->len ? " " : "", name);
    if (!value)
        return;
    bool is_plain = g_regex_match_simple("^[\\w./=:,+@-]+$", value, G_REGEX_RAW, 0);
    g_autofree char *quoted = g_shell_quote(value);
    g_string_append_printf(text, " %s", is_plain ? value : quoted);
}

char *options_spell(const GOptionEntry *entries, const char *const *left_out)
{
    GString *text = g_string_new(NULL);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        const char *name = entry->long_name;
        GOptionArg kind = entry->arg;
        if (g_strv_contains(left_out, name))
            continue;
        if (kind == G_OPTION_ARG_NONE && *(gboolean *)entry->arg_data) {
            spell(text, name, NULL);
        } else if (kind == G_OPTION_ARG_INT && *(int *)entry->arg_data > 0) {
            g_autofree char *number = g_strdup_printf("%d", *(int *)entry->arg_data);
            spell(text, name, number);
        } else if (kind == G_OPTION_ARG_STRING || kind == G_OPTION_ARG_FILENAME) {
            if (*(char **)entry->arg_data)
                spell(text, name, *(char **)entry->arg_data);
        } else if (kind == G_OPTION_ARG_STRING_ARRAY || kind == G_OPTION_ARG_FILENAME_ARRAY) {
            for (char **value = *(char ***)entry->arg_data; value && *value; value++)
                spell(text, name, *value);
        }
    }
    return g_string_free(text, false);
}
