#include "agent/uploads/frame_types.h"

#include <string.h>

static const struct {
    const char *path, *frame_type;
} languages[] = {
    {"[python]", "cpython"},  {"[ruby]", "ruby"}, {"[php]", "php"},
    {"[javascript]", "v8js"}, {"[java]", "jvm"},
};

/* The function whose code it is, not one that was inlined there. */
static struct profile_function function_at(const struct profile *profile,
                                           const struct profile_location *location)
{
    if (!location->line_count)
        return (struct profile_function){0};
    uint32_t outermost = location->first_line + location->line_count - 1;
    return *profile_function(profile, profile_line(profile, outermost)->function);
}

/* A symbol of Rust's older scheme is one of C++'s that ends in a hash. */
static bool is_rust(const char *symbol, const char *file)
{
    const char *hash = g_str_has_prefix(symbol, "_ZN") ? g_strrstr(symbol, "17h") : NULL;
    return g_str_has_suffix(file, ".rs") ||
           (g_str_has_prefix(symbol, "_R") && symbol[2] && strchr("CIMNXY", symbol[2]) &&
            strpbrk(symbol, "0123456789")) ||
           (hash && strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E');
}

/* A Go program may hold C as well, whose names have no package. */
static bool is_go(const struct profile *profile, struct profile_function function, bool in_go)
{
    const char *file = profile_string(profile, function.file);
    return g_str_has_suffix(file, ".go") ||
           (in_go && function.system_name && strchr(profile_string(profile, function.name), '.'));
}

static const char *type_of(const struct profile *profile, const struct profile_location *location,
                           bool in_go)
{
    const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
    struct profile_function function = function_at(profile, location);
    if (mapping->kind == CODE_KERNEL)
        return "kernel";
    if (mapping->kind == CODE_NATIVE)
        return is_go(profile, function, in_go) ? "go"
               : is_rust(profile_string(profile, function.system_name),
                         profile_string(profile, function.file))
                   ? "rust"
                   : "native";
    /* A perf map does not say which language it is of. */
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++)
        if (g_str_equal(profile_string(profile, mapping->path), languages[i].path))
            return languages[i].frame_type;
    return NULL;
}

const char **frame_types_find(const struct profile *profile)
{
    g_autofree bool *has_go = g_new0(bool, profile->mappings->len);
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        const char *symbol = profile_string(profile, function_at(profile, location).system_name);
        has_go[location->mapping] |= g_str_has_prefix(symbol, "runtime.");
    }
    const char **types = g_new(const char *, profile->locations->len);
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        types[i] = type_of(profile, location, has_go[location->mapping]);
    }
    return types;
}
