#include "cli/symbol_options.h"

#include "base/text.h"
#include "cli/verb.h"

#include <sys/stat.h>

struct symbolize_options symbol_options;

static void append_path(char ***paths, const char *path)
{
    guint count = *paths ? g_strv_length(*paths) : 0;
    *paths = g_renew(char *, *paths, count + 2);
    (*paths)[count] = g_strdup(path);
    (*paths)[count + 1] = NULL;
}

/* A mistyped path is refused now, not after a long recording. */
static gboolean parse_debug_path(const char *option, const char *path, G_GNUC_UNUSED void *data,
                                 GError **error)
{
    bool wants_folder = g_str_equal(option, "--debug-dir");
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_usage(error, "%s %s: %s", option, path, g_strerror(errno));
    if (wants_folder ? !S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode))
        return fail_usage(error, "%s %s: not a %s", option, path,
                          wants_folder ? "folder; use --debug-file for one file"
                                       : "regular file; use --debug-dir for a folder");
    append_path(wants_folder ? &symbol_options.debug_dirs : &symbol_options.debug_files, path);
    return true;
}

static gboolean parse_debuginfod(const char *option, const char *url, G_GNUC_UNUSED void *data,
                                 GError **error)
{
    const char *scheme = g_uri_peek_scheme(url);
    if (!scheme || !g_strv_contains((const char *[]){"http", "https", NULL}, scheme))
        return fail_usage(error, "%s takes a URL that starts with http:// or https://", option);
    symbol_options.debuginfod_url = g_strdup(url);
    return true;
}

static gboolean parse_memory(const char *option, const char *size, G_GNUC_UNUSED void *data,
                             GError **error)
{
    if (!text_parse_size(size, &symbol_options.memory_bytes, error))
        return false;
    return symbol_options.memory_bytes >= SYMBOLIZE_MIN_MEMORY_BYTES ||
           fail_usage(error, "%s must be at least %dM", option, SYMBOLIZE_MIN_MEMORY_BYTES >> 20);
}

static gboolean set_names_only(G_GNUC_UNUSED const char *option, G_GNUC_UNUSED const char *value,
                               G_GNUC_UNUSED void *data, G_GNUC_UNUSED GError **error)
{
    symbol_options.names_only = true;
    return true;
}

const GOptionEntry cache_option_entries[] = {
    {"cache-dir", 0, 0, G_OPTION_ARG_FILENAME, &symbol_options.cache_dir,
     "Keep unwind tables, names and unpacked debug files in DIR", "DIR"},
    {0},
};

const GOptionEntry debug_option_entries[] = {
    {"debug-dir", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, parse_debug_path,
     "Look for debug files anywhere under DIR (repeatable)", "DIR"},
    {"debug-file", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, parse_debug_path,
     "Use FILE for the binary with its build ID (repeatable)", "FILE"},
    {"debuginfod", 0, OPTION_ONCE, G_OPTION_ARG_CALLBACK, parse_debuginfod,
     "Download missing debug files from the server at URL", "URL"},
    {"symbol-memory", 0, 0, G_OPTION_ARG_CALLBACK, parse_memory,
     "Memory for reading debug information (default 64M)", "SIZE"},
    {"names-only", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, set_names_only,
     "Find function names only: no files, lines or inlined frames", NULL},
    {0},
};
