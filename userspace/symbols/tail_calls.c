#include "symbols/tail_calls.h"

#include "binaries/binary_reader.h"
#include "profile/intern.h"
#include "symbols/symbolize.h"
#include "tables/table.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "tables/x86_64/code.h"
#else
#include "tables/aarch64/code.h"
#endif

static const struct profile_location *sure_native(const struct profile *profile, uint32_t frame)
{
    const struct profile_location *location = profile_location(profile, frame);
    bool is_native = profile_mapping(profile, location->mapping)->kind == CODE_NATIVE;
    return is_native && !(location->marks & LOCATION_GUESSED) ? location : NULL;
}

static bool leaves_binary(const struct profile *profile, uint32_t caller, uint32_t callee)
{
    const struct profile_location *from = sure_native(profile, caller);
    const struct profile_location *to = sure_native(profile, callee);
    return from && to && from->mapping != to->mapping &&
           profile_mapping(profile, from->mapping)->binary;
}

/* One more than the location that @caller calls, or 0. */
static uint32_t add_target(struct profile *profile, uint32_t caller)
{
    struct profile_location location = *profile_location(profile, caller);
    const struct profile_mapping *mapping = profile_mapping(profile, location.mapping);
    uint64_t return_vaddr = location.address + 1, before = 0;
    struct binary_reader *reader = binary_reader_open(mapping->binary);
    bool is_read = binary_reader_word(
        reader, return_vaddr - sizeof(before) - mapping->elf_vaddr_start + mapping->file_offset,
        &before);
    binary_reader_close(reader);
    if (!is_read || !arch_ends_in_direct_call(before))
        return 0;
    uint64_t target_vaddr = return_vaddr + (uint64_t)arch_call_distance(before), start_vaddr;
    /* Or the bytes were the end of some other instruction. */
    bool is_entry =
        table_function_start(binary_table(mapping->binary), target_vaddr, &start_vaddr) &&
        start_vaddr == target_vaddr;
    return is_entry ? 1 + profile_add_location(profile, location.mapping, target_vaddr, 0) : 0;
}

/* @targets maps a caller's location to what add_target() gave. */
static void find_targets(struct profile *profile, uint32_t stack, GHashTable *targets)
{
    const uint32_t *frames = profile_frames(profile, stack);
    for (uint32_t i = 1; i < profile_stack(profile, stack)->depth; i++)
        if (leaves_binary(profile, frames[i], frames[i - 1]) &&
            !g_hash_table_contains(targets, GUINT_TO_POINTER(frames[i])))
            g_hash_table_insert(targets, GUINT_TO_POINTER(frames[i]),
                                GUINT_TO_POINTER(add_target(profile, frames[i])));
}

/* Without the code that is inlined at its start, and with no line: where it jumped is unknown. */
static void append_function(struct profile *profile, uint32_t target, GArray *frames)
{
    struct profile_location location = *profile_location(profile, target);
    if (!location.line_count)
        return;
    struct profile_line line = {
        profile_line(profile, location.first_line + location.line_count - 1)->function, 0};
    const struct profile_function *function = profile_function(profile, line.function);
    if (!function->system_name || strstr(profile_string(profile, function->name), "@plt"))
        return;
    uint32_t frame =
        profile_add_named_location(profile, location.mapping, location.address, 0, &line, 1);
    g_array_append_val(frames, frame);
}

static bool restore_frames(struct profile *profile, struct profile_sample *sample, void *targets)
{
    if (!sample->waker)
        return true;
    const uint32_t *frames = profile_frames(profile, sample->waker - 1);
    g_autoptr(GArray) whole = array_of(uint32_t);
    for (uint32_t i = 0; i < profile_stack(profile, sample->waker - 1)->depth; i++) {
        uint32_t target =
            GPOINTER_TO_UINT(g_hash_table_lookup(targets, GUINT_TO_POINTER(frames[i])));
        if (target && i && leaves_binary(profile, frames[i], frames[i - 1]))
            append_function(profile, target - 1, whole);
        g_array_append_val(whole, frames[i]);
    }
    sample->waker = 1 + profile_add_stack(profile, (uint32_t *)whole->data, whole->len);
    return true;
}

void symbolize_with_tail_calls(struct profile *profile, const struct symbolize_options *options)
{
    g_autoptr(GHashTable) targets = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < profile->samples->len; i++)
        if (profile_sample(profile, i)->waker)
            find_targets(profile, profile_sample(profile, i)->waker - 1, targets);
    symbolize_profile(profile, options);
    if (g_hash_table_size(targets))
        profile_edit_samples(profile, restore_frames, targets);
}
