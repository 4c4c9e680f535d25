#include "report/framer.h"

#include "report/names.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#define CACHE_SLOTS_PER_STACK 256

static uint32_t cache_mask(uint32_t keys, uint32_t stacks)
{
    return (1U << g_bit_storage(MIN(keys, (size_t)stacks * CACHE_SLOTS_PER_STACK))) - 1;
}

void framer_init(struct framer *framer, struct view *view, const struct profile *profile,
                 uint32_t stacks)
{
    *framer = (struct framer){
        .view = view,
        .profile = profile,
        .location_mask = cache_mask(profile->locations->len, stacks),
        .function_mask = cache_mask(profile->functions->len, stacks),
        .inlined = g_array_sized_new(false, false, sizeof(uint32_t), 64),
    };
    framer->locations = g_new0(struct resolved, framer->location_mask + 1);
    framer->functions = g_new0(struct named, framer->function_mask + 1);
}

void framer_clear(struct framer *framer)
{
    g_free(framer->locations);
    g_free(framer->functions);
    g_array_unref(framer->inlined);
}

static uint32_t add_text(struct view *view, const char *untrusted)
{
    g_autofree char *text = name_printable(untrusted);
    return string_set_add(&view->strings, text);
}

static uint32_t add_frame(struct view *view, struct view_function function, uint32_t location)
{
    struct view_frame frame = {.flags = function.flags, .location = location};
    function.flags &= ~(uint32_t)(FRAME_INLINED | FRAME_GUESSED);
    if (view->comparing)
        frame.flags = function.flags;
    frame.function = intern_row(&view->function_index, view->functions, &function,
                                offsetof(struct view_function, binary));
    if (view_function(view, frame.function)->binary != function.binary)
        view_function(view, frame.function)->binary = add_text(view, "(several)");
    return intern_row(&view->frame_index, view->frames, &frame, sizeof(frame));
}

uint32_t view_add_marker(struct view *view, const char *untrusted, uint32_t flags)
{
    return add_frame(view, (struct view_function){add_text(view, untrusted), flags, 0}, 0);
}

/* When comparing, a renamed copy of a binary goes by the name that it had first. */
static const char *file_name(struct framer *framer, const struct profile_mapping *mapping)
{
    const char *name = name_of_file(profile_string(framer->profile, mapping->path));
    if (!framer->view->comparing || !mapping->build_id)
        return name;
    char *build_id = (char *)profile_string(framer->profile, mapping->build_id);
    if (!g_hash_table_contains(framer->view->file_of_build, build_id))
        g_hash_table_insert(framer->view->file_of_build, build_id, (char *)name);
    return g_hash_table_lookup(framer->view->file_of_build, build_id);
}

static struct named resolve_name(struct view *view, const char *untrusted)
{
    const struct view_options *options = &view->options;
    struct named resolved = {.name = add_text(view, *untrusted ? untrusted : "[unknown]")};
    const char *name = view_string(view, resolved.name);
    resolved.focused = options->focus && g_regex_match(options->focus, name, 0, NULL);
    resolved.ignored = options->ignore && g_regex_match(options->ignore, name, 0, NULL);
    if (view->comparing) {
        g_autofree char *stable = name_without_build_suffixes(name);
        resolved.name = string_set_add(&view->strings, stable);
    }
    return resolved;
}

static struct named *resolve_function(struct framer *framer, uint32_t position, const char *file)
{
    const struct profile_function *function = profile_function(framer->profile, position);
    const char *name = profile_string(framer->profile, function->name);
    const char *offset = function->system_name ? NULL : g_strrstr(name, "+0x");
    if (offset && framer->view->comparing) {
        g_autofree char *renamed = g_strconcat(file, offset, NULL);
        framer->uncached = resolve_name(framer->view, renamed);
        return &framer->uncached;
    }
    struct named *cached = &framer->functions[position & framer->function_mask];
    if (cached->key != position + 1) {
        *cached = resolve_name(framer->view, name);
        cached->key = position + 1;
    }
    return cached;
}

static uint32_t name_with_line(struct framer *framer, uint32_t name,
                               const struct profile_line *line)
{
    string_id source = profile_function(framer->profile, line->function)->file;
    if (!line->line)
        return name;
    g_autofree char *text = g_strdup_printf("%s %s:%u", view_string(framer->view, name),
                                            profile_string(framer->profile, source), line->line);
    return add_text(framer->view, text);
}

static uint32_t frame_of_named(struct view *view, struct named *named,
                               struct view_function function, uint32_t location)
{
    if (view->options.keep_locations)
        return add_frame(view, function, location);
    if (!function.name || memcmp(&named->framed, &function, sizeof(function)) != 0)
        named->frame = add_frame(view, function, 0);
    named->framed = function;
    return named->frame;
}

struct resolved framer_resolve(struct framer *framer, uint32_t position)
{
    struct view *view = framer->view;
    const struct profile_location *location = profile_location(framer->profile, position);
    const struct profile_mapping *mapping = profile_mapping(framer->profile, location->mapping);
    const char *file = file_name(framer, mapping);
    if (framer->mapping != location->mapping + 1)
        framer->binary = add_text(view, file);
    framer->mapping = location->mapping + 1;
    struct view_function function = {
        .flags = (mapping->kind == CODE_KERNEL ? FRAME_KERNEL : 0) |
                 (mapping->kind == CODE_JIT ? FRAME_JIT : 0) |
                 (location->guessed ? FRAME_GUESSED : 0),
        .binary = framer->binary,
    };
    struct resolved result = {.key = position + 1,
                              .first_inlined = framer->inlined->len,
                              .in_kernel = mapping->kind == CODE_KERNEL};

    for (uint32_t i = MAX(location->line_count, 1); i-- > 0; function.flags |= FRAME_INLINED) {
        const struct profile_line *line = NULL;
        struct named *named = &framer->uncached;
        if (location->line_count) {
            line = profile_line(framer->profile, location->first_line + i);
            named = resolve_function(framer, line->function, file);
        } else {
            g_autofree char *text =
                g_strdup_printf("%s%s0x%" PRIx64, file, *file ? "+" : "", location->address);
            *named = resolve_name(view, text);
        }
        result.focused |= named->focused;
        result.ignored |= named->ignored;
        if (function.flags & FRAME_INLINED && view->options.no_inline)
            continue;
        function.name =
            line && view->options.lines ? name_with_line(framer, named->name, line) : named->name;
        uint32_t frame = frame_of_named(view, named, function, position);
        if (function.flags & FRAME_INLINED) {
            g_array_append_val(framer->inlined, frame);
            result.inlined_count++;
        } else {
            result.frame = frame;
        }
    }
    return result;
}
