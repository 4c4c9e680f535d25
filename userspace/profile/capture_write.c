/* Protobuf messages merge when concatenated, so a capture is written one small Profile at a time.
 */
#include "base/gzip.h"
#include "profile/capture.h"
#include "profile/labels.h"
#include "profile/origin.h"
#include "profile/pprof.pb-c.h"
#include "profile/totals.h"
#include "profile/wire.h"

#include <string.h>

/* One absurd name must not take the whole capture past what a reader accepts. */
#define MAX_STRING_BYTES (256 << 10)

/* The strings that the format itself needs follow the profile's own in the table. */
enum word {
    WORD_TIME,
    WORD_NANOSECONDS,
    WORD_VERSION,
    WORD_TOTALS,
    WORD_EXCERPT,
    WORD_FOREIGN,
    WORD_ORIGIN, /* the first of one for each fact that is known */
};

/* A tag and a length or a number. A label is one of these, with up to three more inside. */
#define MAX_FIELD_BYTES ((size_t)1 + WIRE_MAX_VARINT_BYTES)

struct writer {
    const struct profile *profile;
    string_id first_word;
    GByteArray *scratch;
    int64_t *values; /* room for one sample's */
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
        [WORD_TIME] = CAPTURE_TIME_KEY,
        [WORD_NANOSECONDS] = "nanoseconds",
        [WORD_VERSION] = (CAPTURE_VERSION_COMMENT G_STRINGIFY(CAPTURE_VERSION)),
        [WORD_TOTALS] = totals,
        [WORD_EXCERPT] = CAPTURE_EXCERPT_COMMENT,
        [WORD_FOREIGN] = CAPTURE_FOREIGN_COMMENT,
    };
    for (string_id id = 0; id < writer->first_word; id++)
        put_string(writer, profile_string(writer->profile, id));
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        put_string(writer, words[i]);
    for (enum origin_fact fact = 0; fact < ORIGIN_FACT_COUNT; fact++) {
        g_autofree char *comment = origin_to_comment(writer->profile, fact);
        if (writer->profile->origin[fact])
            put_string(writer, comment);
    }
}

static Pprof__ValueType value_type(struct profile_column column)
{
    Pprof__ValueType out = PPROF__VALUE_TYPE__INIT;
    out.type = column.type;
    out.unit = column.unit;
    return out;
}

static void put_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    for (uint32_t i = 0; i < profile->column_count; i++) {
        Pprof__ValueType column = value_type(profile_column(profile, i));
        PUT_ENTRY(writer, sample_type, &column);
    }
    bool other = profile->other_period_type.type;
    Pprof__ValueType period_type = value_type(
        other ? profile->other_period_type : profile_column(profile, profile->weight_column));
    uint64_t comments[4 + ORIGIN_FACT_COUNT] = {writer->first_word + WORD_VERSION,
                                                writer->first_word + WORD_TOTALS};

    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.default_sample_type = profile->type;
    header.period_type = &period_type;
    header.period = other ? profile->other_period : profile->period;
    header.time_nanos = profile->start_ns;
    header.duration_nanos = profile->duration_ns;
    header.comment = comments;
    header.n_comment = 2;
    if (profile->is_excerpt)
        comments[header.n_comment++] = writer->first_word + WORD_EXCERPT;
    if (profile->has_foreign_labels)
        comments[header.n_comment++] = writer->first_word + WORD_FOREIGN;
    for (unsigned fact = 0, word = WORD_ORIGIN; fact < ORIGIN_FACT_COUNT; fact++)
        if (profile->origin[fact])
            comments[header.n_comment++] = writer->first_word + word++;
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
    out.start_line = function->start_line;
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
    out.guessed = (location->marks & LOCATION_GUESSED) != 0;
    out.interpreter = (location->marks & LOCATION_INTERPRETER) != 0;
    out.line_guessed = (location->marks & LOCATION_LINE_GUESSED) != 0;
    out.n_line = location->line_count;
    out.line = pointers;
    PUT_ENTRY(writer, location, &out);
}

/* Starts a field whose content follows. Its length has one byte until close_field() knows better.
 */
static uint8_t *open_field(uint8_t *at, unsigned number)
{
    return wire_put_varint(at, number << 3 | WIRE_DELIMITED) + 1;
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

static uint8_t *pack_label(uint8_t *at, struct label label)
{
    uint8_t *content = open_field(at, SAMPLE_LABEL);
    at = pack_number(content, LABEL_FIELD_KEY, label.key);
    if (label.is_number)
        at = pack_number(at, LABEL_FIELD_NUM, (uint64_t)label.number);
    if (label.text)
        at = pack_number(at, label.is_number ? LABEL_FIELD_NUM_UNIT : LABEL_FIELD_STR, label.text);
    return close_field(content, at);
}

static uint8_t *pack_labels(uint8_t *at, struct label_span labels)
{
    for (uint32_t i = 0; i < labels.count; i++)
        at = pack_label(at, labels.at[i]);
    return at;
}

static uint8_t *pack_values(struct writer *writer, const struct profile_sample *sample, uint8_t *at)
{
    profile_get_values(writer->profile, sample, writer->values);
    uint8_t *content = at = open_field(at, SAMPLE_VALUE);
    for (uint32_t i = 0; i < writer->profile->column_count; i++)
        at = wire_put_varint(at, (uint64_t)writer->values[i]);
    return close_field(content, at);
}

static uint8_t *pack_stack(const struct profile *profile, uint8_t *at, unsigned number,
                           uint32_t stack)
{
    const uint32_t *frames = profile_frames(profile, stack);
    size_t depth = profile_stack(profile, stack)->depth;
    if (!depth)
        return at;
    uint8_t *ids = at = open_field(at, number);
    for (size_t i = 0; i < depth; i++)
        at = wire_put_varint(at, frames[i] + 1);
    return close_field(ids, at);
}

static void put_sample(struct writer *writer, const struct profile_sample *sample)
{
    size_t depth = profile_stack(writer->profile, sample->stack)->depth;
    if (sample->waker)
        depth += 2 + profile_stack(writer->profile, sample->waker - 1)->depth;
    struct label_span labels = labels_in(writer->profile, sample->labels);
    struct label_span trace = labels_in(writer->profile, sample->trace);
    size_t fields =
        3 + depth + writer->profile->column_count + (size_t)4 * (labels.count + trace.count + 1);
    uint8_t *start = scratch_of_size(writer, fields * MAX_FIELD_BYTES);
    uint8_t *content = open_field(start, PROFILE_SAMPLE), *at = content;
    at = pack_stack(writer->profile, at, SAMPLE_LOCATION_ID, sample->stack);
    if (sample->waker)
        at = pack_stack(writer->profile, at, SAMPLE_WAKER_LOCATION_ID, sample->waker - 1);
    at = pack_labels(pack_labels(pack_values(writer, sample, at), labels), trace);
    if (sample->time_ns)
        at = pack_label(at, label_of_number(writer->first_word + WORD_TIME, sample->time_ns,
                                            writer->first_word + WORD_NANOSECONDS));
    at = close_field(content, at);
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
    g_autofree int64_t *values = g_new(int64_t, profile->column_count);
    struct writer writer = {profile, profile_string_count(profile), scratch, values,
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
