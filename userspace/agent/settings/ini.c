#include "agent/settings/ini.h"

#include "base/text.h"
#include "base/times.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_TEXT_BYTES (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_utf8(const char *path, char **text, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(error, "cannot read %s", path);
    bool is_null = g_str_equal(path, "/dev/null");
    if (!is_null && (!S_ISREG(status.st_mode) || status.st_size > MAX_TEXT_BYTES))
        return fail_usage(error, "%s is not a regular file of at most 1 MiB", path);
    size_t size;
    if (!g_file_get_contents(path, text, &size, error))
        return false;
    return g_utf8_validate_len(*text, size, NULL) ||
           fail_usage(error, "%s is not UTF-8 text; save it as UTF-8", path);
}

char *ini_read_text(const char *path, GError **error)
{
    g_autofree char *text = NULL;
    if (!read_utf8(path, &text, error))
        return NULL;
    return g_strdup(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
}

static void strip_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            break;
        }
    }
    g_strstrip(line);
}

struct parse {
    GRegex *line_form;
    char *section;
    GHashTable *seen; /* "section\nkey" */
    ini_handler handle;
    void *context;
};

static bool parse_entry(struct parse *parse, const char *key, char *value, GError **error)
{
    size_t length = strlen(value);
    if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0]) {
        value[length - 1] = '\0';
        value++;
    }
    char *identity = g_strconcat(parse->section, "\n", key, NULL);
    for (char *at = identity; *at; at++)
        *at = (char)(*at == '_' ? '-' : g_ascii_tolower(*at));
    bool handled = g_hash_table_add(parse->seen, identity)
                       ? parse->handle(parse->section, key, value, parse->context, error)
                       : fail_usage(error, "it is set twice");
    if (!handled)
        g_prefix_error(error, "%s: ", key);
    return handled;
}

#define SECTION_FORM "\\[([^][[:cntrl:]]+)]"
#define ENTRY_FORM "([^][=:]*[^][=:\\s])\\s*=\\s*(.*)"

/* An error never quotes the line, which may hold a secret. */
static bool parse_line(struct parse *parse, const char *line, GError **error)
{
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(parse->line_form, line, 0, &match))
        return fail_usage(error, "expected `key = value` or `[section]`");
    if (*line == '[') {
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_free(parse->section);
        parse->section = g_strstrip(g_ascii_strdown(name, -1));
        return true;
    }
    g_autofree char *key = g_match_info_fetch(match, 2);
    g_autofree char *value = g_match_info_fetch(match, 3);
    return parse_entry(parse, key, value, error);
}

bool ini_parse(const char *text, const char *first_section, ini_handler handle, void *context,
               GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GRegex) line_form =
        g_regex_new("^(?:" SECTION_FORM "|" ENTRY_FORM ")$", G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    struct parse parse = {line_form, g_strdup(first_section), seen, handle, context};
    /* Text copied from a web page has no-break spaces. */
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\u00a0", " ", 0);
    g_auto(GStrv) lines = g_regex_split_simple("\r\n?|\n", plain->str, G_REGEX_RAW, 0);
    bool parsed = true;
    for (size_t i = 0; parsed && lines[i]; i++) {
        strip_comment(lines[i]);
        parsed = !*lines[i] || parse_line(&parse, lines[i], error);
        if (!parsed)
            g_prefix_error(error, "line %zu: ", i + 1);
    }
    g_free(parse.section);
    return parsed;
}

bool ini_set_string(char **field, const char *value)
{
    g_free(*field);
    *field = *value ? g_strdup(value) : NULL;
    return true;
}

bool ini_set_bool(bool *field, const char *value, GError **error)
{
    g_autofree char *word = g_ascii_strdown(value, -1);
    *field = g_strv_contains((const char *[]){"yes", "true", "on", "1", NULL}, word);
    return *field || g_strv_contains((const char *[]){"no", "false", "off", "0", NULL}, word) ||
           fail_usage(error, "'%s' is neither yes nor no", value);
}

static bool out_of_range(const char *value, const char *least, const char *most, GError **error)
{
    return fail_usage(error, "'%s' is not between %s and %s", value, least, most);
}

bool ini_set_size(uint64_t *bytes, const char *value, const char *least, const char *most,
                  GError **error)
{
    uint64_t low, high;
    if (!text_parse_size(value, bytes, error) || !text_parse_size(least, &low, error) ||
        !text_parse_size(most, &high, error))
        return false;
    return (*bytes >= low && *bytes <= high) || out_of_range(value, least, most, error);
}

bool ini_set_duration(int64_t *duration_ms, const char *value, const char *least, const char *most,
                      GError **error)
{
    int64_t low, high;
    if (!times_parse_duration(value, duration_ms, error) ||
        !times_parse_duration(least, &low, error) || !times_parse_duration(most, &high, error))
        return false;
    return (*duration_ms >= low && *duration_ms <= high) || out_of_range(value, least, most, error);
}
