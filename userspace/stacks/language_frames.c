#include "stacks/language_frames.h"

#include "profile/intern.h"
#include "stacks/code_decoder.h"
#include "stacks/named_location.h"
#include "stacks/sent_codes.h"
#include "tables/runtimes/runtime.h"

#include <xxhash.h>

#define MAX_CODES (1 << 24)
/* A profile holds as much code as this many processes may each add. */
#define MAX_FULL_SPACES 4

/* The first numbers, one for each kind of runtime, stand for its code that is unknown. */
struct numbered_code {
    XXH128_hash_t digest;
    GBytes *bytes; /* NULL for those */
    uint32_t runtime;
};

struct language_frames {
    struct sent_codes *sent;
    uint32_t serial;
    uint64_t digest_seed;
    GArray *codes; /* struct numbered_code */
    struct intern_index index;
    GHashTable *bytes_of_space;
    size_t total_bytes;
};

static void clear_code(void *code)
{
    g_bytes_unref(((struct numbered_code *)code)->bytes);
}

struct language_frames *language_frames_new(struct sent_codes *codes)
{
    static _Atomic uint32_t last_serial;
    struct language_frames *frames = g_new(struct language_frames, 1);
    *frames = (struct language_frames){
        .sent = codes,
        .serial = ++last_serial,
        .digest_seed = (uint64_t)g_random_int() << 32 | g_random_int(),
        .codes = array_of(struct numbered_code),
        .bytes_of_space = g_hash_table_new(NULL, NULL),
    };
    g_array_set_clear_func(frames->codes, clear_code);
    for (uint32_t kind = 0; kind < RUNTIME_OTHER; kind++)
        g_array_append_val(frames->codes, ((struct numbered_code){.runtime = kind}));
    return frames;
}

void language_frames_free(struct language_frames *frames)
{
    g_array_unref(frames->codes);
    intern_index_clear(&frames->index);
    g_hash_table_unref(frames->bytes_of_space);
    g_free(frames);
}

static uint32_t add_code(struct language_frames *frames, const struct sent_code *sent,
                         uint32_t kind)
{
    size_t size;
    const void *bytes = g_bytes_get_data(sent->bytes, &size);
    struct numbered_code code = {XXH3_128bits_withSeed(bytes, size, frames->digest_seed),
                                 sent->bytes, kind};
    uint32_t number = intern_find_row(&frames->index, frames->codes, &code, sizeof(code.digest));
    if (number != INTERN_NONE)
        return number;

    void *space = GSIZE_TO_POINTER(sent->space);
    size_t used = GPOINTER_TO_SIZE(g_hash_table_lookup(frames->bytes_of_space, space)) + size;
    size_t most = sent_codes_generation_bytes(frames->sent);
    if (used > most || frames->total_bytes + size > MAX_FULL_SPACES * most ||
        frames->codes->len == MAX_CODES)
        return kind;
    frames->total_bytes += size;
    g_hash_table_insert(frames->bytes_of_space, space, GSIZE_TO_POINTER(used));
    g_bytes_ref(code.bytes);
    return intern_row(&frames->index, frames->codes, &code, sizeof(code.digest));
}

static uint64_t word_of(struct language_frames *frames, uint64_t space,
                        const struct language_entry *entry, uint32_t kind)
{
    struct sent_code *sent = entry->key ? sent_codes_find(frames->sent, space, entry->key) : NULL;
    if (sent && sent->profile_serial != frames->serial) {
        sent->profile_serial = frames->serial;
        sent->number = add_code(frames, sent, kind);
    }
    uint64_t number = sent ? sent->number : kind;
    return frame_make(FRAME_LANGUAGE, number << 32 | (number == kind ? 0 : entry->position));
}

uint32_t language_frames_merge(struct language_frames *frames, const struct walked_stack *stack,
                               const struct runtime_descriptor *runtime,
                               uint64_t merged[MAX_MERGED_FRAMES])
{
    const struct walked_language *language = stack->language;
    uint64_t words[MAX_LANGUAGE_ENTRIES];
    for (uint32_t i = 0; i < language->entry_count; i++)
        if (!(language->entries[i].flags & LANGUAGE_RUN_END))
            words[i] = word_of(frames, language->space, &language->entries[i], runtime->kind);
    struct merge_input input = {
        .runtime = runtime,
        .binary_id = language->binary_id,
        .both_whole = language->both_whole,
        .native_frames = stack->user_frames,
        .native_sps = language->native_sps,
        .native_depth = stack->user_depth,
        .entries = language->entries,
        .language_frames = words,
        .entry_count = language->entry_count,
    };
    return merge_frames(&input, merged);
}

static uint32_t code_number(uint64_t word)
{
    return (uint32_t)(frame_value(word) >> 32);
}

static uint32_t runtime_mapping(struct profile *profile, uint32_t kind)
{
    g_autofree char *path = g_strdup_printf("[%s]", runtime_name(kind));
    return profile_share_mapping(
        profile,
        &(struct profile_mapping){.path = profile_intern(profile, path), .kind = CODE_JIT});
}

/* Two functions of one name stay apart by where they are defined. */
static uint32_t add_function(struct profile *profile, const struct code_question *code)
{
    bool has_place = *code->file && code->first_line != NAME_NEEDS_NO_PLACE;
    g_autoptr(GString) full = g_string_new(code->name);
    if (has_place)
        g_string_append_printf(full, " %s:%u", code->file, code->first_line);
    if (has_place && code->first_column)
        g_string_append_printf(full, ":%u", code->first_column);
    struct profile_function function = {
        .name = profile_intern(profile, full->str),
        .system_name = profile_intern(profile, full->str),
        .file = profile_intern(profile, code->file),
        .start_line = has_place ? code->first_line : 0,
    };
    return profile_add_function(profile, &function);
}

/* Turns each of the code's lines into a location. */
static void add_locations(struct profile *profile, uint32_t kind, struct code_question *code)
{
    uint32_t mapping = runtime_mapping(profile, kind);
    g_autofree char *unknown = g_strdup_printf("unknown %s code", runtime_name(kind));
    uint32_t function = code->name ? add_function(profile, code) : 0;
    for (uint32_t i = 0; i < code->count; i++) {
        struct profile_line line = {function, code->lines[i] & ~LINE_IS_GUESSED};
        uint32_t marks = code->lines[i] & LINE_IS_GUESSED ? LOCATION_LINE_GUESSED : 0;
        code->lines[i] = code->name
                             ? profile_add_named_location(profile, mapping, 0, marks, &line, 1)
                             : named_location_add_unknown(profile, mapping, unknown);
    }
}

void language_frames_locate(const struct language_frames *frames, struct profile *profile,
                            const uint64_t *words, size_t count, uint32_t *locations)
{
    /* Each code's positions lie together, in the order of @words. */
    guint code_count = frames->codes->len;
    g_autofree struct code_question *codes = g_new0(struct code_question, code_count);
    g_autofree uint32_t *positions = g_new(uint32_t, count), *lines = g_new0(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        locations[i] = codes[code_number(words[i])].count++;
    for (size_t number = 0, first = 0; number < code_count; first += codes[number++].count) {
        codes[number].bytes = g_array_index(frames->codes, struct numbered_code, number).bytes;
        codes[number].positions = positions + first;
        codes[number].lines = lines + first;
    }
    for (size_t i = 0; i < count; i++)
        codes[code_number(words[i])].positions[locations[i]] = (uint32_t)words[i];

    code_decoder_answer(codes, code_count);
    for (guint number = 0; number < code_count; number++) {
        if (codes[number].count)
            add_locations(profile,
                          g_array_index(frames->codes, struct numbered_code, number).runtime,
                          &codes[number]);
        code_question_clear(&codes[number]);
    }
    for (size_t i = 0; i < count; i++) {
        locations[i] = codes[code_number(words[i])].lines[locations[i]];
        if (words[i] & FRAME_GUESSED)
            locations[i] = profile_mark_location(profile, locations[i], LOCATION_GUESSED);
    }
}
