#include "report/display_names.h"

#include "base/text.h"

#include <json.h>
#include <string.h>

#define ELLIPSIS "…"

char *name_printable(const char *untrusted)
{
    char *text = text_printable(untrusted);
    /* U+FFFE and U+FFFF become U+FFFD. */
    for (char *at = text; (at = strstr(at, "\xef\xbf")); at += 3)
        if ((unsigned char)at[2] >= 0xbe)
            at[2] = '\xbd';
    return text;
}

const char *name_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

/* Go's `pkg.(*T)`, Rust's `<T as U>` and `(anonymous namespace)` follow no name, and so stay. */
static bool opens_arguments(const char *name, const char *at)
{
    if (*at == '(' && at > name && strchr("<=+-*/!", at[-1]))
        return true; /* after an operator */
    return (*at == '<' || *at == '(') && at > name &&
           (g_ascii_isalnum(at[-1]) || strchr("_>)]", at[-1])) &&
           !(at - name >= 8 && strncmp(at - 8, "operator", 8) == 0);
}

static const char *find_closing(const char *opening)
{
    char closing = *opening == '<' ? '>' : ')';
    size_t depth = 0;
    for (const char *at = opening; *at; at++) {
        depth += *at == *opening;
        if (*at == closing && at[-1] != '-' && --depth == 0)
            return at;
    }
    return NULL;
}

/* A C++ template function's name starts with its return type, which ends at the last bare space. */
static void erase_return_type(GString *name)
{
    const char *end = strstr(name->str, ">(");
    const char *keyword = strstr(name->str, "operator");
    if (!end)
        return;
    end = keyword ? MIN(keyword, end) : end;
    int depth = 0;
    gssize length = 0;
    for (const char *at = name->str; at < end; at++) {
        depth += (strchr("<({[", *at) != NULL) - (strchr(">)}]", *at) != NULL);
        if (*at == ' ' && depth == 0)
            length = at + 1 - name->str;
    }
    g_string_erase(name, 0, length);
}

char *name_shortened(const char *name)
{
    GString *shortened = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        g_string_append_c(shortened, *at);
        if (!opens_arguments(name, at))
            continue;
        const char *closing = find_closing(at);
        if (!closing) {
            g_string_append(shortened, at + 1);
            break;
        }
        if (closing - at > 4) {
            g_string_append(shortened, ELLIPSIS);
            at = closing - 1;
        }
    }
    erase_return_type(shortened);
    return g_string_free(shortened, false);
}

/* The end of the part of @text that fits. */
static const char *end_within(const char *text, int columns)
{
    for (; *text; text = g_utf8_next_char(text))
        if ((columns -= 1 + (*text & 0x80 && g_unichar_iswide(g_utf8_get_char(text)))) < 0)
            break;
    return text;
}

/* NULL unless @name is a script's function with folders: `NAME /srv/app.py:12`. */
static char *without_folders(const char *name)
{
    const char *folders = strstr(name, " /"), *number = strrchr(name, ':');
    if (!folders || !number || number < folders || !g_ascii_isdigit(number[1]))
        return NULL;
    return g_strdup_printf("%.*s " ELLIPSIS "%s", (int)(folders - name), name, strrchr(name, '/'));
}

char *name_fitted(const char *name, int columns)
{
    if (!*end_within(name, columns))
        return g_strdup(name);
    g_autofree char *shortened = without_folders(name) ?: name_shortened(name);
    if (!*end_within(shortened, columns))
        return g_steal_pointer(&shortened);

    const char *rest = shortened;
    for (const char *scope; (scope = strstr(rest, "::")) && scope[2];)
        if (!*end_within(rest = scope + 2, columns - 1))
            return g_strconcat(ELLIPSIS, rest, NULL);
    return g_strdup_printf("%.*s" ELLIPSIS, (int)(end_within(rest, columns - 1) - rest), rest);
}

char *name_without_build_suffixes(const char *name)
{
    static GRegex *suffixes;
    if (!strchr(name, '.') && !strstr(name, "::h"))
        return g_strdup(name);
    if (g_once_init_enter(&suffixes))
        g_once_init_leave(&suffixes,
                          g_regex_new("\\.(?:llvm|lto_priv|isra|constprop|part|__uniq)\\.\\d+|"
                                      " \\[clone \\.[\\w.]+\\]|::h[0-9a-f]{16}\\b",
                                      G_REGEX_OPTIMIZE, 0, NULL));
    return g_regex_replace_literal(suffixes, name, -1, 0, "", 0, NULL) ?: g_strdup(name);
}

char *name_as_json(const char *name)
{
    json_object *string = json_object_new_string(name);
    char *json = g_strdup(json_object_to_json_string(string));
    json_object_put(string);
    return json;
}
