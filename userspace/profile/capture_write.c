/* Protobuf messages merge when concatenated, so a capture is written one small Profile at a time.
 */
#include "base/gzip.h"
#include "profile/capture.h"
#include "profile/pprof.pb-c.h"
#include "profile/totals.h"
#include "profile/wire.h"

#include <string.h>

/* One absurd name must not take the whole capture past what a reader accepts. */
#define MAX_STRING_BYTES (256 << 10)

/* The strings that the format itself needs follow the profile's own in the table. */
enum word {
#define X(name) WORD_##name,
    PROFILE_TEXT_LABELS(X)
#undef X
    WORD_PID,
    WORD_TID,
    WORD_TIME,
    WORD_NANOSECONDS,
    WORD_SAMPLES,
    WORD_COUNT,
    WORD_VERSION,
    WORD_TOTALS,
    WORD_EXCERPT,
};

/* Bounds a sample but for its frames: for each label, and twice more, a length and three numbers.
 */
#define MAX_FRAMELESS_BYTES ((size_t)(WORD_TIME + 3) * 4 * (1 + WIRE_MAX_VARINT_BYTES))

struct writer {
    const struct profile *profile;
    uint64_t first_word;
    GByteArray *scratch;
    FILE *stream;
};

static uint8_t *scratch_of_size(struct writer *writer, size_t size)
{
    if (size > writer->scratch->len)
        g_byte_array_set_size(writer->scratch, (guint)size);
    return writer->scratch->data;
}

static void put(struct writer *writer, const Pprof__Profile *part)
{
    uint8_t *bytes = scratch_of_size(writer, pprof__profile__get_packed_size(part));
    fwrite_unlocked(bytes, 1, pprof__profile__pack(part, bytes), writer->stream);
}

#define PUT_ENTRY(writer, field, entry)             \
    do {                                            \
        Pprof__Profile part = PPROF__PROFILE__INIT; \
        __auto_type pointer = (entry);              \
        part.n_##field = 1;                         \
        part.field = &pointer;                      \
        put(writer, &part);                         \
    } while (0)

/* Protobuf strings are UTF-8, and strict readers refuse a whole file for one that is not. */
static void put_string(struct writer *writer, const char *string)
{
    g_autofree char *valid = g_utf8_make_valid(string, (gssize)strnlen(string, MAX_STRING_BYTES));
    PUT_ENTRY(writer, string_table, valid);
}

static void put_strings(struct writer *writer)
{
    g_autofree char *json = totals_to_json(&writer->profile->totals);
    g_autofree char *totals = g_strconcat(CAPTURE_TOTALS_COMMENT, json, NULL);
    const char *words[] = {
#define X(name) [WORD_##name] = #name,
        PROFILE_TEXT_LABELS(X)
#undef X
            [WORD_PID] = "pid",
        [WORD_TID] = "tid",
        [WORD_TIME] = "time",
        [WORD_NANOSECONDS] = "nanoseconds",
        [WORD_SAMPLES] = "samples",
        [WORD_COUNT] = "count",
        [WORD_VERSION] = (CAPTURE_VERSION_COMMENT G_STRINGIFY(CAPTURE_VERSION)),
        [WORD_TOTALS] = totals,
        [WORD_EXCERPT] = CAPTURE_EXCERPT_COMMENT,
    };
    for (string_id id = 0; id < writer->first_word; id++)
        put_string(writer, profile_string(writer->profile, id));
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        put_string(writer, words[i]);
}

static void put_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    Pprof__ValueType count = PPROF__VALUE_TYPE__INIT, weight = PPROF__VALUE_TYPE__INIT;
    count.type = writer->first_word + WORD_SAMPLES;
    count.unit = writer->first_word + WORD_COUNT;
    weight.type = profile->type;
    weight.unit = profile->unit;

    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.n_sample_type = 2;
    header.sample_type = (Pprof__ValueType *[]){&count, &weight};
    header.default_sample_type = profile->type;
    header.period_type = &weight;
    header.period = profile->period;
    header.time_nanos = profile->start_ns;
    header.duration_nanos = profile->duration_ns;
    header.n_comment = profile->is_excerpt ? 3 : 2;
    header.comment =
        (uint64_t[]){writer->first_word + WORD_VERSION, writer->first_word + WORD_TOTALS,
                     writer->first_word + WORD_EXCERPT};
    put(writer, &header);
}

static void put_mappings(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    g_autofree bool *unnamed = g_new0(bool, profile->mappings->len);
    for (uint32_t i = 0; i < profile->locations->len; i++)
        if (!profile_location(profile, i)->line_count)
            unnamed[profile_location(profile, i)->mapping] = true;

    for (uint32_t i = 0; i < profile->mappings->len; i++) {
        const struct profile_mapping *mapping = profile_mapping(profile, i);
        Pprof__Mapping out = PPROF__MAPPING__INIT;
        out.id = i + 1;
        out.memory_start = mapping->elf_vaddr_start;
        out.memory_limit = mapping->elf_vaddr_end;
        out.file_offset = mapping->file_offset;
        out.filename = mapping->path;
        out.build_id = mapping->build_id;
        out.code_kind = mapping->kind;
        /* Without these, pprof and the servers would look for the binary and name it again. */
        out.has_functions = out.has_filenames = !unnamed[i];
        out.has_line_numbers = out.has_inline_frames = !unnamed[i];
        PUT_ENTRY(writer, mapping, &out);
    }
}

static void put_function(struct writer *writer, uint32_t position)
{
    const struct profile_function *function = profile_function(writer->profile, position);
    Pprof__Function out = PPROF__FUNCTION__INIT;
    out.id = position + 1;
    out.name = function->name;
    out.system_name = function->system_name;
    out.filename = function->file;
    PUT_ENTRY(writer, function, &out);
}

static void put_location(struct writer *writer, uint32_t position)
{
    const struct profile *profile = writer->profile;
    const struct profile_location *location = profile_location(profile, position);
    g_autofree Pprof__Line *lines = g_new(Pprof__Line, location->line_count);
    g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = profile_line(profile, location->first_line + i);
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].function_id = line->function + 1;
        lines[i].line = line->line;
    }
    Pprof__Location out = PPROF__LOCATION__INIT;
    out.id = position + 1;
    out.mapping_id = location->mapping + 1;
    /* Generated code has only its runtime address, which would reveal the process's layout. */
    if (profile_mapping(profile, location->mapping)->kind != CODE_JIT)
        out.address = location->address;
    out.guessed = location->guessed;
    out.n_line = location->line_count;
    out.line = pointers;
    PUT_ENTRY(writer, location, &out);
}

/* Starts a field whose content follows. Its length has one byte until close_field() knows better.
 */
static uint8_t *open_field(uint8_t *at, unsigned number)
{
    *at = (uint8_t)(number << 3 | WIRE_DELIMITED);
    return at + 2;
}

/* Returns the field's end, which a long one has moved. */
static uint8_t *close_field(uint8_t *content, uint8_t *end)
{
    uint8_t length[WIRE_MAX_VARINT_BYTES];
    size_t size = (size_t)(end - content),
           more = (size_t)(wire_put_varint(length, size) - length) - 1;
    if (more)
        memmove(content + more, content, size);
    wire_put_varint(content - 1, size);
    return end + more;
}

static uint8_t *pack_number(uint8_t *at, unsigned number, uint64_t value)
{
    *at = (uint8_t)(number << 3 | WIRE_VARINT);
    return wire_put_varint(at + 1, value);
}

static uint8_t *pack_labels(const struct writer *writer, const struct profile_sample *sample,
                            uint8_t *at)
{
    const struct profile_labels *labels = profile_labels(writer->profile, sample->labels);
    uint64_t values[] = {
#define X(name) labels->name,
        PROFILE_TEXT_LABELS(X)
#undef X
            labels->pid,
        labels->tid, (uint64_t)sample->time_ns};
    for (enum word word = 0; word <= WORD_TIME; word++) {
        if (!values[word])
            continue;
        uint8_t *label = open_field(at, SAMPLE_LABEL);
        at = pack_number(label, LABEL_KEY, writer->first_word + word);
        at = pack_number(at, word < WORD_PID ? LABEL_STR : LABEL_NUM, values[word]);
        if (word == WORD_TIME)
            at = pack_number(at, LABEL_NUM_UNIT, writer->first_word + WORD_NANOSECONDS);
        at = close_field(label, at);
    }
    return at;
}

static void put_sample(struct writer *writer, const struct profile_sample *sample)
{
    const uint32_t *frames = profile_frames(writer->profile, sample->stack);
    size_t depth = profile_stack(writer->profile, sample->stack)->depth;
    uint8_t *start = scratch_of_size(writer, depth * WIRE_MAX_VARINT_BYTES + MAX_FRAMELESS_BYTES);
    uint8_t *content = open_field(start, PROFILE_SAMPLE), *at = content;
    if (depth) {
        uint8_t *ids = at = open_field(at, SAMPLE_LOCATION_ID);
        for (size_t i = 0; i < depth; i++)
            at = wire_put_varint(at, frames[i] + 1);
        at = close_field(ids, at);
    }
    uint8_t *values = open_field(at, SAMPLE_VALUE);
    at = wire_put_varint(values, (uint64_t)sample->count);
    at = close_field(values, wire_put_varint(at, (uint64_t)sample->weight));
    at = close_field(content, pack_labels(writer, sample, at));
    fwrite_unlocked(start, 1, (size_t)(at - start), writer->stream);
}

static void put_compressed(const void *bytes, size_t size, void *stream)
{
    fwrite(bytes, 1, size, stream);
}

/* The samples come last, so that a reader needs only one pass. */
static void put_profile(const struct profile *profile, bool gzip, FILE *stream)
{
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    struct writer writer = {profile, profile_string_count(profile), scratch,
                            gzip ? gzip_open(put_compressed, stream) : stream};
    put_header(&writer);
    put_strings(&writer);
    put_mappings(&writer);
    for (uint32_t i = 0; i < profile->functions->len; i++)
        put_function(&writer, i);
    for (uint32_t i = 0; i < profile->locations->len; i++)
        put_location(&writer, i);
    for (uint32_t i = 0; i < profile->samples->len; i++)
        put_sample(&writer, profile_sample(profile, i));
    if (gzip)
        fclose(writer.stream);
}

bool capture_write(const struct profile *profile, FILE *stream, GError **error)
{
    put_profile(profile, true, stream);
    return (fflush(stream) == 0 && !ferror(stream)) ||
           fail_errno(error, "cannot write the capture");
}

GBytes *capture_encode(const struct profile *profile, bool gzip)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    if (stream)
        put_profile(profile, gzip, stream);
    if (!stream || ferror(stream) || fclose(stream) != 0)
        g_error("out of memory");
    return g_bytes_new_with_free_func(bytes, size, free, bytes);
}
