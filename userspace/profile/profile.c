#include "profile/profile.h"

#include "profile/intern.h"

#include <stddef.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Mappings and named locations are found by a digest of all that tells them apart. */
struct digest_entry {
    XXH128_hash_t digest;
    uint32_t position;
};

struct profile_index {
    struct string_set strings;
    struct intern_index functions, locations, stacks, labels, samples, digests;
    GArray *digest_entries;
    /*
     * For each stack, the position + 1 of its first merged sample. Most stacks have no other, and
     * only the others are in the index of samples.
     */
    GArray *first_samples;
};

_Static_assert(sizeof(struct profile_stack) == sizeof(struct word_run), "stacks are word runs");

struct profile *profile_new(void)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->mappings = array_of(struct profile_mapping);
    profile->functions = array_of(struct profile_function);
    profile->lines = array_of(struct profile_line);
    profile->locations = array_of(struct profile_location);
    profile->frames = array_of(uint32_t);
    profile->stacks = array_of(struct profile_stack);
    profile->labels = array_of(struct profile_labels);
    profile->samples = array_of(struct profile_sample);
    profile->index = g_new0(struct profile_index, 1);
    profile->index->digest_entries = array_of(struct digest_entry);
    profile->index->first_samples = array_of(uint32_t);
    string_set_init(&profile->index->strings);
    return profile;
}

void profile_free(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->mappings->len; i++)
        if (profile_mapping(profile, i)->binary && profile->release_binary)
            profile->release_binary(profile_mapping(profile, i)->binary);

    struct profile_index *index = profile->index;
    GArray *arrays[] = {profile->mappings,   profile->functions, profile->lines,
                        profile->locations,  profile->frames,    profile->stacks,
                        profile->labels,     profile->samples,   index->digest_entries,
                        index->first_samples};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    struct intern_index *indexes[] = {&index->functions, &index->locations, &index->stacks,
                                      &index->labels,    &index->samples,   &index->digests};
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
        intern_index_clear(indexes[i]);
    string_set_clear(&index->strings);
    g_free(index);
    g_free(profile);
}

string_id profile_intern(struct profile *profile, const char *string)
{
    return string && *string ? string_set_add(&profile->index->strings, string) : 0;
}

uint32_t profile_string_count(const struct profile *profile)
{
    return profile->index->strings.strings->len;
}

const char *profile_string(const struct profile *profile, string_id id)
{
    return profile->index->strings.strings->pdata[id];
}

/* The position recorded for @key, which is @next if the key is new. */
static uint32_t position_of(struct profile *profile, const void *key, size_t size, uint32_t next)
{
    GArray *entries = profile->index->digest_entries;
    struct digest_entry entry = {XXH3_128bits(key, size), next};
    uint32_t found = intern_row(&profile->index->digests, entries, &entry, sizeof(entry.digest));
    return g_array_index(entries, struct digest_entry, found).position;
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
    g_array_append_vals(profile->mappings, mapping, 1);
    return profile->mappings->len - 1;
}

uint32_t profile_share_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
    uint64_t key[] = {mapping->path,          mapping->build_id,    mapping->kind,
                      mapping->elf_vaddr_end, mapping->file_offset, mapping->elf_vaddr_start};
    uint32_t position = position_of(profile, key, sizeof(key), profile->mappings->len);
    return position < profile->mappings->len ? position : profile_add_mapping(profile, mapping);
}

uint32_t profile_add_function(struct profile *profile, const struct profile_function *function)
{
    return intern_row(&profile->index->functions, profile->functions, function, sizeof(*function));
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                              bool guessed)
{
    struct profile_location location = {.address = address, .mapping = mapping, .guessed = guessed};
    return intern_row(&profile->index->locations, profile->locations, &location,
                      offsetof(struct profile_location, guessed) + sizeof(location.guessed));
}

uint32_t profile_append_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                 bool guessed, const struct profile_line *lines, uint32_t count)
{
    struct profile_location location = {address, mapping, guessed, profile->lines->len, count};
    g_array_append_vals(profile->lines, lines, count);
    return g_array_append_val(profile->locations, location)->len - 1;
}

uint32_t profile_add_named_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                    bool guessed, const struct profile_line *lines, uint32_t count)
{
    XXH128_hash_t names = XXH3_128bits(lines, count * sizeof(*lines));
    uint64_t key[] = {mapping, address, guessed, names.low64, names.high64};
    uint32_t position = position_of(profile, key, sizeof(key), profile->locations->len);
    return position < profile->locations->len
               ? position
               : profile_append_location(profile, mapping, address, guessed, lines, count);
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, uint32_t depth)
{
    return intern_run(&profile->index->stacks, profile->stacks, profile->frames, locations, depth);
}

void profile_prefetch_stacks(const struct profile *profile, const struct word_run *stacks,
                             const uint32_t *frames, uint32_t count)
{
    intern_prefetch_runs(&profile->index->stacks, profile->stacks, profile->frames, stacks, frames,
                         count);
}

uint32_t profile_add_labels(struct profile *profile, const struct profile_labels *labels)
{
    return intern_row(&profile->index->labels, profile->labels, labels, sizeof(*labels));
}

static uint32_t find_or_add_sample(struct profile *profile, uint32_t stack, uint32_t labels)
{
    struct profile_sample empty = {.stack = stack, .labels = labels};
    GArray *first_samples = profile->index->first_samples;
    if (stack >= first_samples->len)
        g_array_set_size(first_samples, stack + stack / 8 + 64);
    uint32_t *first = &g_array_index(first_samples, uint32_t, stack);
    if (!*first)
        *first = g_array_append_val(profile->samples, empty)->len;
    if (profile_sample(profile, *first - 1)->labels == labels)
        return *first - 1;
    return intern_row(&profile->index->samples, profile->samples, &empty,
                      offsetof(struct profile_sample, count));
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    if (sample->time_ns) {
        g_array_append_vals(profile->samples, sample, 1);
        return;
    }
    uint32_t position = find_or_add_sample(profile, sample->stack, sample->labels);
    profile_sample(profile, position)->count += sample->count;
    profile_sample(profile, position)->weight += sample->weight;
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count)
{
    /* @lines may point into the array that is about to grow. */
    g_autofree struct profile_line *copy = g_memdup2(lines, count * sizeof(*lines));
    profile_location(profile, location)->first_line = profile->lines->len;
    profile_location(profile, location)->line_count = count;
    g_array_append_vals(profile->lines, copy, count);
}
