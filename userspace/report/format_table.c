#include "report/format_table.h"

#include "report/display_names.h"

#include <string.h>

static const struct format formats[] = {
    {"top", {".txt"}, FORMAT_COMPARES | FORMAT_SECTIONS, write_top},
    {"tree", {".tree"}, FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED, write_tree},
    {"folded",
     {".folded", ".collapsed"},
     FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED,
     write_folded},
    {"html", {".html", ".htm"}, FORMAT_COMPARES | FORMAT_ROOTED | FORMAT_SWITCHES, write_html},
    {"svg", {".svg"}, FORMAT_COMPARES | FORMAT_INVERTS | FORMAT_ROOTED, write_svg},
    {"dot", {".dot", ".gv"}, FORMAT_COMPARES, write_dot},
    {"speedscope",
     {".speedscope.json", ".json", ".speedscope"},
     FORMAT_ROOTED | FORMAT_LANES,
     write_speedscope},
    {"perf-script", {".perf", ".perf-script"}, FORMAT_NEEDS_TIMELINE, write_perf_script},
    {"pprof", {".pb.gz", ".pprof"}, FORMAT_BINARY | FORMAT_CAPTURE, write_pprof},
    {"json", {".json"}, FORMAT_COMPARES | FORMAT_SECTIONS | FORMAT_LIST, write_json},
    {"profgen", {".profgen"}, FORMAT_OF_BINARY, write_profgen},
};

static bool has_extension(const struct format *format, const char *any_case)
{
    g_autofree char *path = g_ascii_strdown(any_case, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(format->extensions) && format->extensions[i]; i++)
        if (g_str_has_suffix(path, format->extensions[i]))
            return true;
    return false;
}

const struct format *format_of_path(const char *path)
{
    for (const struct format *format = formats; format < formats + G_N_ELEMENTS(formats); format++)
        if (has_extension(format, path))
            return format;
    return NULL;
}

const struct format *format_choose(const char *name, const char *path, unsigned needed,
                                   GError **error)
{
    if (!name && (!path || !strchr(name_of_file(path), '.')))
        name = "top";
    g_autoptr(GString) offered = g_string_new(NULL);
    for (const struct format *format = formats; format < formats + G_N_ELEMENTS(formats);
         format++) {
        if ((format->traits & needed) != needed)
            continue;
        if (name ? g_ascii_strcasecmp(name, format->name) == 0 : has_extension(format, path))
            return format;
        g_string_append_printf(offered, "%s%s", offered->len ? ", " : "", format->name);
    }
    if (name)
        error_set(error, UNSPOOL_ERROR_USAGE, "%s takes one of the formats %s, not '%s'",
                  needed & FORMAT_INVERTS ? "--invert" : "--format", offered->str, name);
    else
        error_set(error, UNSPOOL_ERROR_USAGE, "'%s' implies none of the formats %s; use --format",
                  path, offered->str);
    return NULL;
}
