#include "profile/capture.h"
#include "profile/capture_reader.h"
#include "profile/labels.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_PIPED_BYTES (1 << 30)
#define MAX_SAMPLES 100000000
/* These two count inlined frames as well. */
#define MAX_DEPTH 1000000
#define MAX_DISTINCT_FRAMES 500000000
#define MAX_LABELS 1024
#define MAX_LABEL_BYTES (1 << 30)
#define MAX_SAMPLE_BYTES ((uint64_t)MAX_SAMPLES * sizeof(struct profile_sample))
#define BATCH_FRAMES 4096
/* Leaves room to add and compare profiles: 36 years in nanoseconds. */
#define MAX_TOTAL ((uint64_t)1 << 60)

struct sample_reader {
    struct capture_tables tables;
    const char *sample_type;
    uint32_t *frames_at; /* for each location: how many frames it stands for */
    string_id time_key;  /* INTERN_NONE where `time` is a label like any other */
    uint64_t samples, distinct_frames;
    uint64_t *sums;    /* for each column: of its values, without their signs */
    bool lacks_tables; /* what failed may need tables that come later in the file */

    /* Samples wait here for their stacks to be looked up together. */
    struct profile_sample batch[INTERN_BATCH];
    struct word_run batch_stacks[INTERN_BATCH];
    uint32_t *batch_frames;
    int64_t *batch_values;
    uint32_t batch_size;

    /* The sample being read. */
    struct profile_sample sample;
    struct label labels[MAX_LABELS];
    uint32_t label_count; /* may pass MAX_LABELS, for the check to find */
    uint32_t *frames;     /* in batch_frames */
    uint32_t depth;
    struct wire waker; /* its location IDs */
    int64_t *values;   /* in batch_values */
    uint32_t value_count;
};

static bool read_label(struct sample_reader *reader, struct wire wire)
{
    uint64_t parts[LABEL_FIELD_NUM_UNIT + 1] = {0};
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number < G_N_ELEMENTS(parts))
            parts[field.number] = field.value;
    GArray *strings = reader->tables.strings;
    uint64_t text_at = parts[LABEL_FIELD_STR] ?: parts[LABEL_FIELD_NUM_UNIT];
    if (wire.at != wire.end || parts[LABEL_FIELD_KEY] >= strings->len || text_at >= strings->len)
        return false;

    string_id key = g_array_index(strings, string_id, parts[LABEL_FIELD_KEY]);
    string_id text = g_array_index(strings, string_id, text_at);
    int64_t number = (int64_t)parts[LABEL_FIELD_NUM];
    if (key == reader->time_key && !parts[LABEL_FIELD_STR]) {
        reader->sample.time_ns = number;
        return number >= 0;
    }
    if (reader->label_count++ < MAX_LABELS)
        reader->labels[reader->label_count - 1] =
            parts[LABEL_FIELD_STR] ? label_of_text(key, text) : label_of_number(key, number, text);
    return true;
}

/* Keeps one frame past MAX_DEPTH, for the depth check to find. */
static bool read_frames(struct sample_reader *reader, struct wire wire)
{
    uint32_t depth = reader->depth;
    for (uint64_t id; wire.at < wire.end && depth <= MAX_DEPTH;)
        if (!wire_varint(&wire, &id) ||
            (reader->frames[depth++] = id_map_find(&reader->tables.locations, id)) == INTERN_NONE)
            return false;
    reader->depth = depth;
    return true;
}

static bool read_values(struct sample_reader *reader, struct wire wire)
{
    for (uint64_t value; wire.at < wire.end;) {
        if (!wire_varint(&wire, &value) ||
            reader->value_count == reader->tables.profile->column_count)
            return false;
        reader->values[reader->value_count++] = (int64_t)value;
    }
    return true;
}

static bool parse_sample(struct sample_reader *reader, struct wire wire)
{
    reader->sample = (struct profile_sample){0};
    reader->label_count = reader->value_count = reader->depth = 0;
    reader->waker = (struct wire){0};
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == SAMPLE_WAKER_LOCATION_ID)
            reader->waker = field.content;
        else if ((field.number == SAMPLE_LOCATION_ID && !read_frames(reader, field.content)) ||
                 (field.number == SAMPLE_VALUE && !read_values(reader, field.content)) ||
                 (field.number == SAMPLE_LABEL && !read_label(reader, field.content)))
            return false;
    return wire.at == wire.end && reader->value_count == reader->tables.profile->column_count;
}

static bool check_new_stack(struct sample_reader *reader, const uint32_t *frames, uint32_t count,
                            GError **error)
{
    uint64_t depth = 0;
    for (uint32_t i = 0; i < count; i++)
        depth += reader->frames_at[frames[i]];
    if (depth > MAX_DEPTH)
        return fail(error, "a stack is deeper than %d frames", MAX_DEPTH);
    reader->distinct_frames += depth;
    return reader->distinct_frames <= MAX_DISTINCT_FRAMES ||
           fail(error, "its distinct stacks hold more than %d frames", MAX_DISTINCT_FRAMES);
}

/* Its frames are read into the room after the sample's own, and do not wait for the batch. */
static bool read_waker(struct sample_reader *reader, GError **error)
{
    struct profile *profile = reader->tables.profile;
    uint32_t own_depth = reader->depth, known_stacks = profile->stacks->len;
    if (reader->waker.at == reader->waker.end || profile->has_foreign_labels)
        return true;
    if (!read_frames(reader, reader->waker))
        return wire_malformed(error);
    if (reader->depth > MAX_DEPTH)
        return fail(error, "a stack is deeper than %d frames", MAX_DEPTH);
    uint32_t *frames = reader->frames + own_depth, depth = reader->depth - own_depth;
    reader->depth = own_depth;
    reader->sample.waker = profile_add_stack(profile, frames, depth) + 1;
    return profile->stacks->len == known_stacks || check_new_stack(reader, frames, depth, error);
}

static bool add_batch(struct sample_reader *reader, GError **error)
{
    struct profile *profile = reader->tables.profile;
    profile_prefetch_stacks(profile, reader->batch_stacks, reader->batch_frames,
                            reader->batch_size);
    for (uint32_t i = 0; i < reader->batch_size; i++) {
        const uint32_t *frames = reader->batch_frames + reader->batch_stacks[i].first;
        uint32_t depth = reader->batch_stacks[i].length, known_stacks = profile->stacks->len;
        reader->batch[i].stack = profile_add_stack(profile, frames, depth);
        if (reader->batch[i].stack == known_stacks &&
            !check_new_stack(reader, frames, depth, error))
            return false;
        profile_add_values(profile, &reader->batch[i],
                           reader->batch_values + (size_t)i * profile->column_count);
    }
    reader->batch_size = 0;
    reader->frames = reader->batch_frames;
    reader->values = reader->batch_values;
    if (profile->label_words->len > MAX_LABEL_BYTES / sizeof(uint32_t))
        return fail(error, "its distinct labels take more than %d MiB", MAX_LABEL_BYTES >> 20);
    return profile->samples->len * profile->sample_size <= MAX_SAMPLE_BYTES ||
           fail(error, "it has too many samples for its %u sample types", profile->column_count);
}

/* Sets @any if some value is not 0. Only another program's may be negative. */
static bool check_values(struct sample_reader *reader, bool *any, GError **error)
{
    const struct profile *profile = reader->tables.profile;
    for (uint32_t i = 0; i < profile->column_count; i++) {
        int64_t value = reader->values[i];
        if (value < 0 && !profile->has_foreign_labels)
            return fail(error, "it is damaged: a capture has no negative values");
        reader->sums[i] += value < 0 ? -(uint64_t)value : (uint64_t)value;
        if (reader->sums[i] > MAX_TOTAL)
            return fail(error, "its values add up to more than 2^60");
        *any |= value != 0;
    }
    return true;
}

static bool read_sample(const struct wire_field *field, G_GNUC_UNUSED struct wire whole,
                        void *context, GError **error)
{
    struct sample_reader *reader = context;
    struct profile *profile = reader->tables.profile;
    struct profile_sample *sample = &reader->sample;
    if (field->number != PROFILE_SAMPLE)
        return true;
    reader->lacks_tables = !parse_sample(reader, field->content);
    if (reader->lacks_tables)
        return wire_malformed(error);
    if (++reader->samples > MAX_SAMPLES)
        return fail(error, "it has more than %d samples", MAX_SAMPLES);
    if (reader->label_count > MAX_LABELS)
        return fail(error, "a sample has more than %d labels", MAX_LABELS);
    bool has_value = false;
    if (!check_values(reader, &has_value, error))
        return false;
    if (!has_value)
        return true;
    if (!read_waker(reader, error))
        return false;

    labels_assign(profile, sample, reader->labels, reader->label_count);
    uint32_t first = (uint32_t)(reader->frames - reader->batch_frames);
    reader->batch[reader->batch_size] = *sample;
    reader->batch_stacks[reader->batch_size++] = (struct word_run){first, reader->depth};
    reader->frames += reader->depth;
    reader->values += profile->column_count;
    return (reader->batch_size < INTERN_BATCH && first + reader->depth <= BATCH_FRAMES) ||
           add_batch(reader, error);
}

static bool begin_samples(struct sample_reader *reader, GError **error)
{
    if (!capture_tables_unpack(&reader->tables, reader->sample_type, error))
        return false;
    struct profile *profile = reader->tables.profile;
    reader->time_key =
        profile->has_foreign_labels ? INTERN_NONE : profile_intern(profile, CAPTURE_TIME_KEY);
    reader->sums = g_new0(uint64_t, profile->column_count);
    reader->values = reader->batch_values =
        g_new(int64_t, (size_t)INTERN_BATCH * profile->column_count);
    reader->frames = reader->batch_frames = g_new(uint32_t, BATCH_FRAMES + MAX_DEPTH + 1);
    reader->frames_at = g_new(uint32_t, profile->locations->len);
    for (uint32_t i = 0; i < profile->locations->len; i++)
        reader->frames_at[i] = MAX(1, profile_location(profile, i)->line_count);
    return true;
}

static bool read_in_order(const struct wire_field *field, struct wire whole, void *context,
                          GError **error)
{
    struct sample_reader *reader = context;
    bool gathering = reader->tables.gathered, is_sample = field->number == PROFILE_SAMPLE;
    if (gathering && !is_sample)
        return capture_tables_gather(field, whole, &reader->tables, error);
    reader->lacks_tables = !is_sample || (gathering && !begin_samples(reader, NULL));
    return !reader->lacks_tables && read_sample(field, whole, reader, error);
}

static void reader_init(struct sample_reader *reader, const char *sample_type)
{
    *reader = (struct sample_reader){.sample_type = sample_type};
    capture_tables_init(&reader->tables);
}

static void reader_clear(struct sample_reader *reader)
{
    g_free(reader->sums);
    g_free(reader->batch_values);
    g_free(reader->batch_frames);
    g_free(reader->frames_at);
    capture_tables_clear(&reader->tables);
}

/* Our own captures take one pass. Most other programs write the samples first, which takes two. */
static bool read_all(struct sample_reader *reader, const void *bytes, size_t size, GError **error)
{
    if (wire_scan(bytes, size, read_in_order, reader, error))
        return !reader->tables.gathered || begin_samples(reader, error);
    if (!reader->lacks_tables)
        return false;
    g_clear_error(error);
    reader_clear(reader);
    reader_init(reader, reader->sample_type);
    return wire_scan(bytes, size, capture_tables_gather, &reader->tables, error) &&
           begin_samples(reader, error) && wire_scan(bytes, size, read_sample, reader, error);
}

/* What to say of a file that is known to be no pprof file, or NULL. */
static const char *name_other_format(const void *bytes, size_t size)
{
#define OLD_PPROF(format)                                                                    \
    "it is " format "; convert it with `pprof -proto PROGRAM FILE >new.pb.gz` (or `go tool " \
    "pprof`)"
#define START(literal) literal, sizeof(literal) - 1
    /* gperftools starts with the words 0, 3 and 0, of the size that its program's have. */
    static const struct {
        const char *start;
        size_t size;
        const char *advice;
    } formats[] = {
        {START("PERFILE2"), "`unspool import` makes one from perf.data"},
        {START("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), OLD_PPROF("a gperftools CPU profile")},
        {START("\0\0\0\0\3\0\0\0\0\0\0\0"), OLD_PPROF("a gperftools CPU profile")},
        {START("heap profile:"), OLD_PPROF("a heap profile in gperftools' text format")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (size >= formats[i].size && memcmp(bytes, formats[i].start, formats[i].size) == 0)
            return formats[i].advice;
    return size ? NULL : "the file is empty";
}

struct profile *capture_decode(const void *bytes, size_t size, const char *sample_type,
                               GError **error)
{
    const char *other_format = name_other_format(bytes, size);
    if (other_format) {
        error_set(error, UNSPOOL_ERROR_FAILED, "not a capture: %s", other_format);
        return NULL;
    }
    __attribute__((cleanup(reader_clear))) struct sample_reader reader;
    reader_init(&reader, sample_type);
    return read_all(&reader, bytes, size, error) && add_batch(&reader, error)
               ? g_steal_pointer(&reader.tables.profile)
               : NULL;
}

static GBytes *read_pipe(int fd, GError **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    while (bytes->len <= MAX_PIPED_BYTES) {
        uint8_t block[64 << 10];
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));
        if (size < 0) {
            error_set_errno(error, "cannot read it");
            return NULL;
        }
        if (size == 0)
            return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
        g_byte_array_append(bytes, block, (guint)size);
    }
    error_set(error, UNSPOOL_ERROR_FAILED, "more than %d MiB came through a pipe; name a file",
              MAX_PIPED_BYTES >> 20);
    return NULL;
}

static GBytes *load(const char *path, GError **error)
{
    autofd int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        error_set_errno(error, "cannot open it");
        return NULL;
    }
    if (!S_ISREG(status.st_mode))
        return read_pipe(fd, error);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

struct profile *capture_read_type(const char *path, const char *sample_type, GError **error)
{
    g_autoptr(GBytes) bytes = load(path, error);
    struct profile *profile = NULL;
    if (bytes)
        profile = capture_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
                                 sample_type, error);
    if (!profile)
        g_prefix_error(error, "%s: ", path);
    return profile;
}

struct profile *capture_read(const char *path, GError **error)
{
    return capture_read_type(path, NULL, error);
}
