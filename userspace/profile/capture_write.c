/* Protobuf messages merge when concatenated, so a capture is written one small Profile at a time.
 */
#include "profile/capture.h"
#include "profile/intern.h"
#include "profile/pprof.pb-c.h"
#include "profile/totals.h"

#include <isa-l/igzip_lib.h>
#include <string.h>

#define BATCH_BYTES (256 << 10)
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
};

struct writer {
    const struct profile *profile;
    uint64_t first_word;
    GByteArray *batch;
    struct isal_zstream *deflater; /* NULL for no compression */
    FILE *stream;
};

static void flush_batch(struct writer *writer, bool last)
{
    struct isal_zstream *deflater = writer->deflater;
    if (!deflater) {
        fwrite(writer->batch->data, 1, writer->batch->len, writer->stream);
    } else {
        deflater->next_in = writer->batch->data;
        deflater->avail_in = writer->batch->len;
        deflater->end_of_stream = last;
        do {
            uint8_t out[32 << 10];
            deflater->next_out = out;
            deflater->avail_out = sizeof(out);
            isal_deflate(deflater);
            fwrite(out, 1, sizeof(out) - deflater->avail_out, writer->stream);
        } while (last ? deflater->internal_state.state != ZSTATE_END : deflater->avail_in > 0);
    }
    g_byte_array_set_size(writer->batch, 0);
}

static void put(struct writer *writer, const Pprof__Profile *part)
{
    guint start = writer->batch->len;
    g_byte_array_set_size(writer->batch, start + (guint)pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, writer->batch->data + start);
    if (writer->batch->len >= BATCH_BYTES)
        flush_batch(writer, false);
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
    header.n_comment = 2;
    header.comment =
        (uint64_t[]){writer->first_word + WORD_VERSION, writer->first_word + WORD_TOTALS};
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

static void put_sample(struct writer *writer, const struct profile_sample *sample, GArray *ids)
{
    const struct profile *profile = writer->profile;
    const struct profile_labels *labels = profile_labels(profile, sample->labels);
    Pprof__Label stored[WORD_TIME + 1], *pointers[WORD_TIME + 1];
    int64_t values[] = {
#define X(name) labels->name,
        PROFILE_TEXT_LABELS(X)
#undef X
            labels->pid,
        labels->tid, sample->time_ns};

    Pprof__Sample out = PPROF__SAMPLE__INIT;
    out.label = pointers;
    for (enum word word = 0; word <= WORD_TIME; word++) {
        if (!values[word])
            continue;
        Pprof__Label *label = pointers[out.n_label++] = &stored[word];
        pprof__label__init(label);
        label->key = writer->first_word + word;
        label->str = word < WORD_PID ? (uint64_t)values[word] : 0;
        label->num = word < WORD_PID ? 0 : values[word];
        label->num_unit = word == WORD_TIME ? writer->first_word + WORD_NANOSECONDS : 0;
    }

    const uint32_t *frames = profile_frames(profile, sample->stack);
    out.n_location_id = profile_stack(profile, sample->stack)->depth;
    out.location_id = (uint64_t *)g_array_set_size(ids, (guint)out.n_location_id)->data;
    for (size_t i = 0; i < out.n_location_id; i++)
        out.location_id[i] = frames[i] + 1;
    out.n_value = 2;
    out.value = (int64_t[]){sample->count, sample->weight};
    PUT_ENTRY(writer, sample, &out);
}

static void put_profile(const struct profile *profile, bool gzip, FILE *stream)
{
    g_autoptr(GByteArray) batch = g_byte_array_new();
    g_autofree struct isal_zstream *deflater = gzip ? g_new0(struct isal_zstream, 1) : NULL;
    g_autofree uint8_t *level_buffer = gzip ? g_malloc0(ISAL_DEF_LVL2_DEFAULT) : NULL;
    if (gzip) {
        isal_deflate_init(deflater);
        deflater->gzip_flag = IGZIP_GZIP;
        deflater->level = 2;
        deflater->level_buf = level_buffer;
        deflater->level_buf_size = ISAL_DEF_LVL2_DEFAULT;
    }
    struct writer writer = {profile, profile_string_count(profile), batch, deflater, stream};

    put_header(&writer);
    put_strings(&writer);
    put_mappings(&writer);
    for (uint32_t i = 0; i < profile->functions->len; i++)
        put_function(&writer, i);
    for (uint32_t i = 0; i < profile->locations->len; i++)
        put_location(&writer, i);
    g_autoptr(GArray) ids = array_of(uint64_t);
    for (uint32_t i = 0; i < profile->samples->len; i++)
        put_sample(&writer, profile_sample(profile, i), ids);
    flush_batch(&writer, true);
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
