#include "symbols/symbolize.h"

#include "base/shortage.h"
#include "binaries/growing_table.h"
#include "symbols/catalog.h"
#include "symbols/symtab_lookup.h"
#include "symbols/unnamed.h"
#include "tables/table.h"

#include <inttypes.h>
#include <stdlib.h>

#define OFFSET_MARK "+0x"

/* A location that may gain from being looked up. */
struct wanted {
    uint32_t mapping;
    uint32_t location;
    uint64_t elf_vaddr;
};

/* Some of one mapping's. */
struct batch {
    struct profile *profile;
    const struct wanted *wanted;
    size_t count;
};

static const struct profile_function *outermost_function(const struct profile *profile,
                                                         const struct profile_location *location)
{
    uint32_t line = location->first_line + location->line_count - 1;
    return location->line_count ? profile_function(profile, profile_line(profile, line)->function)
                                : NULL;
}

/* Once the binary is gone, the `file+0xSTART` that a capture has still tells the start. */
static uint64_t function_start(const struct profile *profile,
                               const struct profile_location *location)
{
    const struct binary *binary = profile_mapping(profile, location->mapping)->binary;
    uint64_t start;
    g_autoptr(GBytes) table = binary ? binary_newest_table(binary) : NULL;
    if (table && table_function_start(table_of_bytes(table), location->address, &start))
        return start;
    const struct profile_function *function = outermost_function(profile, location);
    const char *mark = function && !function->system_name
                           ? g_strrstr(profile_string(profile, function->name), OFFSET_MARK)
                           : NULL;
    return mark ? strtoull(mark + strlen(OFFSET_MARK), NULL, 16) : location->address;
}

/* Code with neither a symbol nor an FDE goes by its own address: any other start is a guess. */
static struct profile_function placeholder(struct profile *profile,
                                           const struct profile_location *location)
{
    const char *path = profile_string(profile, profile_mapping(profile, location->mapping)->path);
    g_autofree char *file = g_path_get_basename(*path ? path : "unknown");
    g_autofree char *name =
        g_strdup_printf("%s" OFFSET_MARK "%" PRIx64, file, function_start(profile, location));
    return (struct profile_function){.name = profile_intern(profile, name)};
}

static struct profile_function function_of_frame(struct profile *profile,
                                                 const struct symbol_frame *frame)
{
    return (struct profile_function){.name = profile_intern(profile, frame->name),
                                     .system_name = profile_intern(profile, frame->system_name)};
}

static void set_frames(size_t index, const struct symbol_frame *frames, size_t count, void *context)
{
    const struct batch *batch = context;
    struct profile *profile = batch->profile;
    const struct profile_location *location =
        profile_location(profile, batch->wanted[index].location);
    const struct profile_function *old = outermost_function(profile, location);
    if (old && (old->file || location->line_count > 1) && !*frames[count - 1].file)
        return;
    struct profile_function outermost = function_of_frame(profile, &frames[count - 1]);
    if (old && (old->system_name || !outermost.system_name))
        outermost = *old;
    else if (!outermost.system_name)
        outermost = placeholder(profile, location);

    struct profile_line lines[DWARF_MAX_FRAMES];
    uint32_t line_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct profile_function function =
            i + 1 < count ? function_of_frame(profile, &frames[i]) : outermost;
        function.file = profile_intern(profile, frames[i].file);
        function.start_line = frames[i].start_line;
        if (function.name)
            lines[line_count++] =
                (struct profile_line){profile_add_function(profile, &function), frames[i].line};
    }
    if (line_count > 0)
        profile_set_lines(profile, batch->wanted[index].location, lines, line_count);
}

static bool look_up(struct symbol_run *run, const struct symbol_subject *subject, unsigned flags,
                    struct batch all, GError **error)
{
    autoptr(symbol_session) session = NULL;
    g_autofree struct symbol_query *queries =
        g_new(struct symbol_query, MIN(all.count, MAX_BATCH_QUERIES));
    for (size_t done = 0; done < all.count; done += MAX_BATCH_QUERIES) {
        struct batch batch = {all.profile, all.wanted + done,
                              MIN(all.count - done, MAX_BATCH_QUERIES)};
        for (size_t i = 0; i < batch.count; i++) {
            const struct profile_location *location =
                profile_location(all.profile, batch.wanted[i].location);
            queries[i] =
                (struct symbol_query){location->address, function_start(all.profile, location)};
        }
        if (!session && symtab_lookup(run, subject, queries, batch.count, set_frames, &batch))
            continue;
        session = session ?: symbol_session_open(run, subject, flags, error);
        if (!session ||
            !symbol_session_lookup(session, queries, batch.count, set_frames, &batch, error))
            return false;
    }
    return true;
}

static void read_names(struct binary *binary, struct batch batch)
{
    g_autoptr(GArray) elf_vaddrs = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < batch.count; i++) {
        const struct profile_location *location =
            profile_location(batch.profile, batch.wanted[i].location);
        const uint64_t both[] = {location->address, function_start(batch.profile, location)};
        g_array_append_vals(elf_vaddrs, both, G_N_ELEMENTS(both));
    }
    binary_read_names(binary, elf_vaddrs);
}

static void name_binary(struct symbol_run *run, struct batch batch)
{
    const struct profile_mapping *mapping = profile_mapping(batch.profile, batch.wanted->mapping);
    struct symbol_subject subject = {
        .path = profile_string(batch.profile, mapping->path),
        .build_id = build_id_clean(profile_string(batch.profile, mapping->build_id), SIZE_MAX),
        .binary = mapping->binary,
    };
    if (!subject.binary)
        subject.assumed_code = (struct code_span){mapping->elf_vaddr_start, mapping->elf_vaddr_end};
    if (!subject.binary && !*subject.build_id.hex)
        return;
    if (subject.binary && binary_is_outline(subject.binary))
        read_names(subject.binary, batch);

    g_autofree char *no_lines = g_strconcat("lines ", subject.build_id.hex, subject.path, NULL);
    g_autofree char *no_names = g_strconcat("names ", subject.build_id.hex, subject.path, NULL);
    g_autoptr(GError) full_error = NULL;
    if (!run->options->names_only && !run_is_cancelled(run) && !setback_is_known(no_lines) &&
        look_up(run, &subject, 0, batch, &full_error))
        return;
    g_autoptr(GError) error = NULL;
    if (!look_up(run, &subject, SESSION_NAMES_ONLY, batch, &error))
        run_report_setback(run, no_names, "no names for %s: %s", subject.path, error->message);
    else if (full_error && !run_is_cancelled(run))
        run_report_setback(run, no_lines, "no source lines for %s: %s", subject.path,
                           full_error->message);
}

static void attempt_naming(void *batch, void *context)
{
    struct symbol_run *run = context;
    bool had_catalog = run->catalog, downloads_failed = run->downloads_failed;
    name_binary(run, *(struct batch *)batch);
    if (shortage_met() && !had_catalog)
        g_clear_pointer(&run->catalog, g_array_unref);
    if (shortage_met())
        run->downloads_failed = downloads_failed;
}

static void add_placeholders(struct batch batch)
{
    struct profile *profile = batch.profile;
    for (size_t i = 0; i < batch.count; i++) {
        uint32_t location = batch.wanted[i].location;
        if (profile_location(profile, location)->line_count > 0)
            continue;
        struct profile_function function =
            placeholder(profile, profile_location(profile, location));
        profile_set_lines(profile, location,
                          &(struct profile_line){profile_add_function(profile, &function), 0}, 1);
    }
    const struct binary *binary = profile_mapping(profile, batch.wanted->mapping)->binary;
    if (binary)
        binary_release_pages(binary);
}

static int compare_wanted(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    if (a->mapping != b->mapping)
        return a->mapping < b->mapping ? -1 : 1;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

static GArray *list_wanted(const struct profile *profile)
{
    GArray *list = g_array_new(false, false, sizeof(struct wanted));
    for (guint i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        struct wanted wanted = {location->mapping, i, location->address};
        if (profile_mapping(profile, location->mapping)->kind == CODE_NATIVE &&
            !(location_is_named(profile, location) && outermost_function(profile, location)->file))
            g_array_append_val(list, wanted);
    }
    g_array_sort(list, compare_wanted);
    return list;
}

void symbolize_profile(struct profile *profile, const struct symbolize_options *options)
{
    autoptr(symbol_run) run = symbol_run_new(options);
    g_autoptr(GArray) list = list_wanted(profile);
    const struct wanted *all = (const struct wanted *)list->data;
    for (size_t first = 0, end = 0; first < list->len; first = end) {
        while (end < list->len && all[end].mapping == all[first].mapping)
            end++;
        struct batch batch = {profile, all + first, end - first};
        g_autoptr(GError) shortage = NULL;
        if (!shortage_outlast(attempt_naming, &batch, run, &shortage))
            run_report_setback(run, NULL, "some names or lines are missing: %s", shortage->message);
        add_placeholders(batch);
    }
    for (guint i = 0; i < profile->mappings->len; i++)
        catalog_note(run, profile_string(profile, profile_mapping(profile, i)->build_id));
    catalog_report_unused(run);
}
