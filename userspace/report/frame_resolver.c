#include "report/frame_resolver.h"

#include "report/display_names.h"

#include <inttypes.h>
#include <string.h>

#define CACHE_SLOTS_PER_STACK 64
#define READ_AHEAD_FRAMES 64
#define CACHE_LINE_BYTES 64

static uint32_t cache_mask(uint32_t keys, uint32_t stacks)
{
    return (1U << g_bit_storage(MIN(keys, (size_t)stacks * CACHE_SLOTS_PER_STACK))) - 1;
}

void frame_resolver_init(struct frame_resolver *resolver, struct view *view,
                         const struct profile *profile, uint32_t stacks)
{
    *resolver = (struct frame_resolver){
        .view = view,
        .profile = profile,
        .location_mask = cache_mask(profile->locations->len, stacks),
        .function_mask = cache_mask(profile->functions->len, stacks),
        .inlined = g_array_sized_new(false, false, sizeof(uint32_t), 64),
    };
    resolver->locations = g_new0(struct resolved, resolver->location_mask + 1);
    resolver->functions = g_new0(struct named, resolver->function_mask + 1);
}

void frame_resolver_read_ahead(const struct frame_resolver *resolver, const uint32_t *positions,
                               uint32_t count)
{
    const struct profile *profile = resolver->profile;
    uint32_t places[READ_AHEAD_FRAMES], unknown = 0, named = 0;
    for (uint32_t i = 0; i < MIN(count, READ_AHEAD_FRAMES); i++) {
        places[unknown] = positions[i];
        unknown += frame_resolver_slot(resolver, positions[i])->key != positions[i] + 1;
    }
    for (uint32_t i = 0; i < unknown; i++) {
        const struct profile_location *location = profile_location(profile, places[i]);
        places[named] = location->first_line + location->line_count - 1;
        named += location->line_count > 0;
    }
    for (uint32_t i = 0; i < named; i++) {
        places[i] = profile_line(profile, places[i])->function;
        __builtin_prefetch(&resolver->functions[places[i] & resolver->function_mask]);
    }
    for (uint32_t i = 0; i < named; i++)
        places[i] = profile_function(profile, places[i])->name;
    for (uint32_t i = 0; i < named; i++) {
        const char *name = profile_string(profile, places[i]);
        __builtin_prefetch(name);
        __builtin_prefetch(name + CACHE_LINE_BYTES);
    }
}

void frame_resolver_clear(struct frame_resolver *resolver)
{
    g_free(resolver->locations);
    g_free(resolver->functions);
    g_array_unref(resolver->inlined);
}

/* When comparing, a renamed copy of a binary goes by the name that it had first. */
static const char *file_name(struct frame_resolver *resolver, const struct profile_mapping *mapping)
{
    const char *name = name_of_file(profile_string(resolver->profile, mapping->path));
    if (!resolver->view->comparing || !mapping->build_id)
        return name;
    char *build_id = (char *)profile_string(resolver->profile, mapping->build_id);
    if (!g_hash_table_contains(resolver->view->file_of_build, build_id))
        g_hash_table_insert(resolver->view->file_of_build, build_id, (char *)name);
    return g_hash_table_lookup(resolver->view->file_of_build, build_id);
}

static struct named resolve_name(struct view *view, const char *untrusted)
{
    const struct view_options *options = &view->options;
    struct named resolved = {.name = view_add_text(view, *untrusted ? untrusted : "[unknown]")};
    const char *name = view_string(view, resolved.name);
    resolved.focused = options->focus && g_regex_match(options->focus, name, 0, NULL);
    resolved.ignored = options->ignore && g_regex_match(options->ignore, name, 0, NULL);
    if (view->comparing) {
        g_autofree char *stable = name_without_build_suffixes(name);
        resolved.name = string_set_add(&view->strings, stable);
    }
    return resolved;
}

static struct named *resolve_function(struct frame_resolver *resolver, uint32_t position,
                                      const char *file)
{
    const struct profile_function *function = profile_function(resolver->profile, position);
    const char *name = profile_string(resolver->profile, function->name);
    const char *offset = function->system_name ? NULL : g_strrstr(name, "+0x");
    if (offset && resolver->view->comparing) {
        g_autofree char *renamed = g_strconcat(file, offset, NULL);
        resolver->uncached = resolve_name(resolver->view, renamed);
        return &resolver->uncached;
    }
    struct named *cached = &resolver->functions[position & resolver->function_mask];
    if (cached->key != position + 1) {
        *cached = resolve_name(resolver->view, name);
        cached->key = position + 1;
        if (resolver->view->options.keep_sites)
            cached->file =
                view_add_text(resolver->view, profile_string(resolver->profile, function->file));
    }
    return cached;
}

static uint32_t name_with_line(struct frame_resolver *resolver, uint32_t name,
                               const struct profile_line *line)
{
    string_id source = profile_function(resolver->profile, line->function)->file;
    if (!line->line)
        return name;
    g_autofree char *text = g_strdup_printf("%s %s:%u", view_string(resolver->view, name),
                                            profile_string(resolver->profile, source), line->line);
    return view_add_text(resolver->view, text);
}

static uint32_t frame_of_named(struct view *view, struct named *named,
                               struct view_function function, uint32_t location)
{
    if (view->options.keep_locations || view->options.keep_sites)
        return view_add_frame(view, function, location);
    if (!function.name || memcmp(&named->framed, &function, sizeof(function)) != 0)
        named->frame = view_add_frame(view, function, 0);
    named->framed = function;
    return named->frame;
}

struct resolved frame_resolver_resolve(struct frame_resolver *resolver, uint32_t position)
{
    struct view *view = resolver->view;
    const struct profile_location *location = profile_location(resolver->profile, position);
    const struct profile_mapping *mapping = profile_mapping(resolver->profile, location->mapping);
    const char *file = file_name(resolver, mapping);
    if (resolver->mapping != location->mapping + 1)
        resolver->binary = view_add_text(view, file);
    resolver->mapping = location->mapping + 1;
    uint32_t doubts = LOCATION_GUESSED | (view->options.lines ? LOCATION_LINE_GUESSED : 0);
    struct view_function function = {
        .flags = (mapping->kind == CODE_KERNEL ? VIEW_KERNEL : 0) |
                 (mapping->kind == CODE_JIT ? VIEW_JIT : 0) |
                 (location->marks & doubts ? VIEW_GUESSED : 0),
        .binary = resolver->binary,
    };
    struct resolved result = {.key = position + 1,
                              .first_inlined = resolver->inlined->len,
                              .in_kernel = mapping->kind == CODE_KERNEL};

    for (uint32_t i = MAX(location->line_count, 1); i-- > 0; function.flags |= VIEW_INLINED) {
        const struct profile_line *line = NULL;
        struct named *named = &resolver->uncached;
        if (location->line_count) {
            line = profile_line(resolver->profile, location->first_line + i);
            named = resolve_function(resolver, line->function, file);
        } else {
            g_autofree char *text =
                g_strdup_printf("%s%s0x%" PRIx64, file, *file ? "+" : "", location->address);
            *named = resolve_name(view, text);
        }
        result.focused |= named->focused;
        result.ignored |= named->ignored;
        if (function.flags & VIEW_INLINED && view->options.no_inline)
            continue;
        function.name =
            line && view->options.lines ? name_with_line(resolver, named->name, line) : named->name;
        /* A site has no marks. */
        bool has_line = line && !(location->marks & LOCATION_LINE_GUESSED);
        struct view_site site = {named->file, has_line ? line->line : 0};
        uint32_t place = view->options.keep_sites ? view_add_site(view, site) : position;
        uint32_t frame = frame_of_named(view, named, function, place);
        if (function.flags & VIEW_INLINED) {
            g_array_append_val(resolver->inlined, frame);
            result.inlined_count++;
        } else {
            result.frame = frame;
        }
    }
    return result;
}
