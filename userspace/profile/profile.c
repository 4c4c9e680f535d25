#include "profile/profile.h"

#include "profile/intern.h"
#include "profile/label_keys.h"

#include <stddef.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define COUNT_TYPE "samples"

/* Mappings and named locations are found by a digest of all that tells them apart. */
struct digest_entry {
    XXH128_hash_t digest;
    uint32_t position;
};

struct profile_index {
    struct string_set strings;
    struct intern_index functions, locations, stacks, labels, samples, digests;
    GArray *digest_entries;
    GArray *columns; /* struct profile_column; for the weight, the profile's own fields count */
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
    profile->label_sets = array_of(struct word_run);
    profile->label_words = array_of(uint32_t);
    profile->index = g_new0(struct profile_index, 1);
    profile->index->digest_entries = array_of(struct digest_entry);
    profile->index->first_samples = array_of(uint32_t);
    profile->index->columns = array_of(struct profile_column);
    string_set_init(&profile->index->strings);
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++)
        profile_intern(profile, label_info(key)->name);
    profile_add_label_words(profile, "", 0);
    struct profile_column usual[2] = {{.type = profile_intern(profile, COUNT_TYPE)}};
    usual[0].unit = profile_intern(profile, "count");
    profile_set_columns(profile, usual, G_N_ELEMENTS(usual), 1);
    return profile;
}

void profile_free(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->mappings->len; i++)
        if (profile_mapping(profile, i)->binary && profile->release_binary)
            profile->release_binary(profile_mapping(profile, i)->binary);

    struct profile_index *index = profile->index;
    GArray *arrays[] = {profile->mappings,   profile->functions,    profile->lines,
                        profile->locations,  profile->frames,       profile->stacks,
                        profile->label_sets, profile->label_words,  profile->samples,
                        index->columns,      index->digest_entries, index->first_samples};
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

string_id profile_find_string(const struct profile *profile, const char *string)
{
    return string_set_find(&profile->index->strings, string);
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

bool profile_mapping_is_language(const struct profile *profile, uint32_t mapping)
{
    const char *path = profile_string(profile, profile_mapping(profile, mapping)->path);
    return profile_mapping(profile, mapping)->kind == CODE_JIT && *path == '[' &&
           !g_str_equal(path, PERF_MAP_PATH);
}

bool profile_mapping_is_perf_map(const struct profile *profile, uint32_t mapping)
{
    return profile_mapping(profile, mapping)->kind == CODE_JIT &&
           !profile_mapping_is_language(profile, mapping);
}

uint32_t profile_add_function(struct profile *profile, const struct profile_function *function)
{
    return intern_row(&profile->index->functions, profile->functions, function, sizeof(*function));
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                              uint32_t marks)
{
    struct profile_location location = {.address = address, .mapping = mapping, .marks = marks};
    return intern_row(&profile->index->locations, profile->locations, &location,
                      offsetof(struct profile_location, marks) + sizeof(location.marks));
}

uint32_t profile_append_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                 uint32_t marks, const struct profile_line *lines, uint32_t count)
{
    struct profile_location location = {address, mapping, marks, profile->lines->len, count};
    g_array_append_vals(profile->lines, lines, count);
    return g_array_append_val(profile->locations, location)->len - 1;
}

uint32_t profile_add_named_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                    uint32_t marks, const struct profile_line *lines,
                                    uint32_t count)
{
    XXH128_hash_t names = XXH3_128bits(lines, count * sizeof(*lines));
    uint64_t key[] = {mapping, address, marks, names.low64, names.high64};
    uint32_t position = position_of(profile, key, sizeof(key), profile->locations->len);
    return position < profile->locations->len
               ? position
               : profile_append_location(profile, mapping, address, marks, lines, count);
}

uint32_t profile_add_marker(struct profile *profile, const char *path, const char *text)
{
    string_id name = profile_intern(profile, text);
    struct profile_line line = {
        .function = profile_add_function(
            profile, &(struct profile_function){.name = name, .system_name = name})};
    struct profile_mapping nowhere = {.path = profile_intern(profile, path)};
    return profile_add_named_location(profile, profile_share_mapping(profile, &nowhere), 0, 0,
                                      &line, 1);
}

uint32_t profile_mark_location(struct profile *profile, uint32_t location, uint32_t marks)
{
    struct profile_location old = *profile_location(profile, location);
    if (!(marks & ~old.marks))
        return location;
    if (!old.line_count)
        return profile_add_location(profile, old.mapping, old.address, old.marks | marks);
    /* The array of lines is about to grow. */
    g_autofree struct profile_line *lines =
        g_memdup2(profile_line(profile, old.first_line), old.line_count * sizeof(*lines));
    return profile_add_named_location(profile, old.mapping, old.address, old.marks | marks, lines,
                                      old.line_count);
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

uint32_t profile_add_label_words(struct profile *profile, const void *words, uint32_t count)
{
    return intern_run(&profile->index->labels, profile->label_sets, profile->label_words, words,
                      count);
}

static bool is_other_column(const struct profile *profile, uint32_t column)
{
    return column != profile->weight_column && column != profile->count_column;
}

void profile_set_columns(struct profile *profile, const struct profile_column *columns,
                         uint32_t count, uint32_t weight)
{
    g_assert(weight < count && (!profile->samples || !profile->samples->len));
    g_array_append_vals(g_array_set_size(profile->index->columns, 0), columns, count);
    profile->type = columns[weight].type;
    profile->unit = columns[weight].unit;
    profile->column_count = profile->count_column = count;
    profile->weight_column = weight;
    for (uint32_t i = count; i-- > 0;)
        if (g_str_equal(profile_string(profile, columns[i].type), COUNT_TYPE))
            profile->count_column = i;

    profile->sample_size = sizeof(struct profile_sample);
    for (uint32_t i = 0; i < count; i++)
        profile->sample_size += is_other_column(profile, i) ? sizeof(int64_t) : 0;
    g_clear_pointer(&profile->samples, g_array_unref);
    profile->samples = g_array_new(false, true, (guint)profile->sample_size);
}

struct profile_column profile_column(const struct profile *profile, uint32_t column)
{
    return column == profile->weight_column
               ? (struct profile_column){profile->type, profile->unit}
               : g_array_index(profile->index->columns, struct profile_column, column);
}

static struct profile_sample *append_row(struct profile *profile, const struct profile_sample *like)
{
    uint32_t position = profile->samples->len;
    g_array_set_size(profile->samples, position + 1);
    struct profile_sample *row = profile_sample(profile, position);
    *row = *like;
    row->count = row->weight = 0;
    return row;
}

/* The row that @sample's values are to be added to. */
static struct profile_sample *row_for(struct profile *profile, const struct profile_sample *sample)
{
    if (sample->time_ns)
        return append_row(profile, sample);
    GArray *first_samples = profile->index->first_samples;
    if (sample->stack >= first_samples->len)
        g_array_set_size(first_samples, sample->stack + sample->stack / 8 + 64);
    uint32_t *first = &g_array_index(first_samples, uint32_t, sample->stack);
    uint32_t next = profile->samples->len, position = *first ? *first - 1 : next;
    if (!*first)
        *first = next + 1;
    else if (profile_sample(profile, position)->labels != sample->labels ||
             profile_sample(profile, position)->trace != sample->trace ||
             profile_sample(profile, position)->waker != sample->waker)
        position = intern_claim_row(&profile->index->samples, profile->samples, sample,
                                    offsetof(struct profile_sample, count));
    return position == next ? append_row(profile, sample) : profile_sample(profile, position);
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    struct profile_sample *row = row_for(profile, sample);
    row->count += sample->count;
    row->weight += sample->weight;
}

void profile_add_values(struct profile *profile, const struct profile_sample *sample,
                        const int64_t *values)
{
    struct profile_sample *row = row_for(profile, sample);
    row->weight += values[profile->weight_column];
    if (profile->count_column < profile->column_count)
        row->count += values[profile->count_column];
    int64_t *other = (int64_t *)(row + 1);
    for (uint32_t i = 0; i < profile->column_count; i++)
        if (is_other_column(profile, i))
            *other++ += values[i];
}

void profile_get_values(const struct profile *profile, const struct profile_sample *sample,
                        int64_t *values)
{
    const int64_t *other = (const int64_t *)(sample + 1);
    for (uint32_t i = 0; i < profile->column_count; i++)
        values[i] = is_other_column(profile, i)   ? *other++
                    : i == profile->weight_column ? sample->weight
                                                  : sample->count;
}

void profile_edit_samples(struct profile *profile, sample_editor edit, void *context)
{
    g_autoptr(GArray) old = profile->samples;
    g_autofree int64_t *values = g_new0(int64_t, profile->column_count);
    profile->samples = g_array_new(false, true, (guint)profile->sample_size);
    g_array_set_size(profile->index->first_samples, 0);
    intern_index_clear(&profile->index->samples);
    for (uint32_t i = 0; i < old->len; i++) {
        struct profile_sample *sample = (void *)(old->data + i * profile->sample_size);
        profile_get_values(profile, sample, values);
        if (edit(profile, sample, context))
            profile_add_values(profile, sample, values);
    }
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
