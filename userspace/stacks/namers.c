#include "stacks/namers.h"

#include "binaries/binary_ids.h"
#include "profile/intern.h"
#include "stacks/jit_symbols.h"
#include "stacks/kernel_symbols.h"
#include "stacks/named_location.h"
#include "tables/table.h"

void naming_init(struct naming *naming, struct profile *profile, const struct name_sources *sources)
{
    *naming = (struct naming){profile, *sources, g_hash_table_new(NULL, NULL),
                              language_frames_new(sources->codes)};
    profile->release_binary = binary_unref;
}

void naming_clear(struct naming *naming)
{
    g_hash_table_unref(naming->mappings);
    language_frames_free(naming->language);
}

static uint32_t add_mapping(struct profile *profile, const struct binary_entry *code)
{
    struct profile_mapping mapping = {
        .path = profile_intern(profile, code->path),
        .kind = CODE_NATIVE,
        .elf_vaddr_end = (uint64_t)UINT32_MAX + 1,
    };
    if (code->binary) {
        size_t count;
        const struct table_segment *segments = table_segments(binary_table(code->binary), &count);
        mapping.binary = binary_ref(code->binary);
        mapping.build_id = profile_intern(profile, binary_build_id(code->binary));
        if (count) {
            mapping.elf_vaddr_start = segments[0].elf_vaddr;
            mapping.elf_vaddr_end = segments[count - 1].elf_vaddr + segments[count - 1].size;
            mapping.file_offset = segments[0].file_offset;
        }
    } else if (code->absent.build_id) {
        mapping.build_id = profile_intern(profile, code->absent.build_id);
        mapping.elf_vaddr_start = mapping.file_offset = code->absent.file_offset;
        mapping.elf_vaddr_end = code->absent.file_offset + code->absent.size;
    }
    return profile_add_mapping(profile, &mapping);
}

static uint32_t find_mapping(struct naming *naming, uint32_t binary_id)
{
    void *key = GUINT_TO_POINTER(binary_id), *mapping;
    if (!g_hash_table_lookup_extended(naming->mappings, key, NULL, &mapping)) {
        const struct binary_entry *code = binary_ids_describe(naming->sources.binaries, binary_id);
        mapping = GUINT_TO_POINTER(add_mapping(naming->profile, code));
        g_hash_table_insert(naming->mappings, key, mapping);
    }
    return GPOINTER_TO_UINT(mapping);
}

static void keep_binary(struct naming *naming, uint64_t frame)
{
    find_mapping(naming, frame_binary_id(frame));
}

static uint32_t marks_of(uint64_t frame)
{
    return (frame & FRAME_GUESSED ? LOCATION_GUESSED : 0) |
           (frame & FRAME_INTERPRETER ? LOCATION_INTERPRETER : 0);
}

/* These locations have no names yet: symbolize_profile() finds them by address. */
static void locate_native(struct naming *naming, uint32_t pid G_GNUC_UNUSED, const uint64_t *frames,
                          size_t count, uint32_t *locations)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = find_mapping(naming, frame_binary_id(frames[i]));
        const struct profile_mapping *mapping = profile_mapping(naming->profile, index);
        uint32_t file_offset = frame_file_offset(frames[i]);
        uint64_t address = file_offset;
        /* A mapping is whole pages, so it can hold bytes that no segment does. They have no name.
         */
        if (mapping->binary &&
            !table_elf_vaddr(binary_table(mapping->binary), file_offset, &address))
            address = mapping->elf_vaddr_end;
        locations[i] = profile_add_location(naming->profile, index, address, marks_of(frames[i]));
    }
}

static void note_kernel(struct naming *naming, uint64_t frame)
{
    kernel_symbols_note(naming->sources.kernel, frame_kernel_address(frame));
}

static void locate_kernel(struct naming *naming, uint32_t pid G_GNUC_UNUSED, const uint64_t *frames,
                          size_t count, uint32_t *locations)
{
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        addresses[i] = frame_kernel_address(frames[i]);
    kernel_symbols_name(naming->sources.kernel, naming->profile, addresses, count, locations);
}

/* Generated code is replaced, so it matters when an address was sampled. */
static void watch_jit(struct naming *naming, const struct walked_stack *stack)
{
    if (naming->sources.jit)
        jit_symbols_watch(naming->sources.jit, stack->pid, stack->user_frames, stack->user_depth);
}

static void locate_jit(struct naming *naming, uint32_t pid, const uint64_t *frames, size_t count,
                       uint32_t *locations)
{
    /* An address can be here several times, with different marks. */
    g_autoptr(GArray) runtime_pcs = array_of(uint64_t);
    struct intern_index index = {0};
    for (size_t i = 0; i < count; i++)
        locations[i] =
            intern_row(&index, runtime_pcs, &(uint64_t){frame_value(frames[i])}, sizeof(uint64_t));
    intern_index_clear(&index);

    g_autofree uint32_t *named = g_new(uint32_t, runtime_pcs->len);
    jit_symbols_name(naming->sources.jit, naming->profile, pid, (uint64_t *)runtime_pcs->data,
                     runtime_pcs->len, named);
    for (size_t i = 0; i < count; i++)
        locations[i] =
            profile_mark_location(naming->profile, named[locations[i]], marks_of(frames[i]));
}

uint32_t naming_merge_language(struct naming *naming, const struct walked_stack *stack,
                               uint64_t merged[MAX_MERGED_FRAMES])
{
    uint32_t mapping = find_mapping(naming, stack->language->binary_id);
    const struct binary *binary = profile_mapping(naming->profile, mapping)->binary;
    if (binary)
        return language_frames_merge(naming->language, stack, binary_runtime(binary), merged);
    memcpy(merged, stack->user_frames, stack->user_depth * sizeof(*merged));
    return stack->user_depth;
}

static void locate_language(struct naming *naming, uint32_t pid G_GNUC_UNUSED,
                            const uint64_t *frames, size_t count, uint32_t *locations)
{
    language_frames_locate(naming->language, naming->profile, frames, count, locations);
}

static void locate_run(struct naming *naming, uint32_t pid G_GNUC_UNUSED, const uint64_t *frames,
                       size_t count, uint32_t *locations)
{
    const char *name = "JIT code";
    uint32_t location = named_location_add(naming->profile, jit_symbols_mapping(naming->profile),
                                           named_location_pseudo_address(name), name);
    for (size_t i = 0; i < count; i++)
        locations[i] = profile_mark_location(naming->profile, location, marks_of(frames[i]));
}

const struct namer namers[FRAME_KIND_COUNT] = {
    [FRAME_NATIVE] = {.first_seen = keep_binary, .locate = locate_native},
    [FRAME_KERNEL] = {.first_seen = note_kernel, .locate = locate_kernel},
    [FRAME_JIT] = {.per_process = true, .sampled = watch_jit, .locate = locate_jit},
    [FRAME_LANGUAGE] = {.locate = locate_language},
    [FRAME_RUN] = {.locate = locate_run},
};
