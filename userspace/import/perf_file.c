#include "import/perf_file.h"

#include "import/byte_stream.h"

#define MAX_SECTION_BYTES (64 << 20)
/*
 * zstd can reach 32,000 to 1, and the largest stack copies of a tight loop reach 3,500 to 1. Each
 * record counts for more than its size, which bounds their number too.
 */
#define MAX_RATIO 16000
#define RATIO_FREE_BYTES (256 << 20)
#define RECORD_CHARGE_BYTES 256
#define PIPE_HEADER_BYTES 16
#define FOLDER_ADVICE \
    "for a recording that is a folder, run `perf inject -i FOLDER -o - | unspool import - ...`"

/* The records that perf adds to the kernel's. */
enum {
    RECORD_HEADER_ATTR = 64,
    RECORD_HEADER_TRACING_DATA = 66,
    RECORD_HEADER_BUILD_ID = 67,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_HEADER_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};
#define EVENT_UPDATE_NAME 2

struct section {
    uint64_t offset;
    uint64_t size;
};

struct file_header {
    char magic[8];
    uint64_t size;
    uint64_t attr_size; /* of an attribute and the section of its IDs */
    struct section attrs;
    struct section data;
    struct section event_types;
    uint64_t features[4];
};

struct perf_file {
    struct perf_meta *meta;
    const char *damage;
    bool has_length;
    uint64_t section_budget;
    struct byte_stream plain;
    struct byte_stream inflated;
};

static struct span span_of(GBytes *bytes)
{
    return (struct span){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

/* Empty if it is not all there. */
static GBytes *read_section(struct perf_file *file, struct section section)
{
    if (section.size > file->section_budget)
        return g_bytes_new(NULL, 0);
    file->section_budget -= section.size;
    void *bytes = g_malloc(section.size);
    bool whole =
        pread(file->plain.fd, bytes, section.size, (off_t)section.offset) == (ssize_t)section.size;
    return g_bytes_new_take(bytes, whole ? section.size : 0);
}

static struct section next_section(struct cursor *cursor)
{
    uint64_t offset = cursor_u64(cursor);
    return (struct section){offset, cursor_u64(cursor)};
}

static void read_events(struct perf_file *file, const struct file_header *header)
{
    g_autoptr(GBytes) attrs = read_section(file, header->attrs);
    struct cursor cursor = cursor_over(span_of(attrs));
    for (int i = 0; i < MAX_PERF_EVENTS && cursor_left(&cursor) > 0; i++) {
        struct span attr = cursor_span(&cursor, header->attr_size - sizeof(struct section));
        g_autoptr(GBytes) ids = read_section(file, next_section(&cursor));
        perf_meta_add_event(file->meta, attr, span_of(ids));
    }
}

static void read_features(struct perf_file *file, const struct file_header *header)
{
    /* Every feature that matters here is in the first word of the bitmap. */
    uint64_t present = header->features[0];
    struct section index = {header->data.offset + header->data.size,
                            (uint64_t)__builtin_popcountll(present) * sizeof(struct section)};
    g_autoptr(GBytes) sections = read_section(file, index);
    for (struct cursor cursor = cursor_over(span_of(sections)); cursor_left(&cursor) > 0;
         present &= present - 1) {
        struct section section = next_section(&cursor);
        uint64_t feature = (uint64_t)__builtin_ctzll(present);
        if (!perf_meta_wants_feature(feature))
            continue;
        g_autoptr(GBytes) bytes = read_section(file, section);
        if (g_bytes_get_size(bytes) > 0)
            perf_meta_add_feature(file->meta, feature, span_of(bytes));
    }
}

static bool read_sections(struct perf_file *file, const struct file_header *header, GError **error)
{
    struct byte_stream *plain = &file->plain;
    if (lseek(plain->fd, (off_t)header->data.offset, SEEK_SET) < 0)
        return errno == ESPIPE
                   ? fail(error, "name the file itself: only `perf record -o -` can be piped")
                   : fail(error, "its header is damaged");
    plain->start = plain->end = 0;
    read_events(file, header);
    if (file->meta->events->len == 0)
        return fail(error, "its list of events is missing or damaged");

    /* perf fills in the size, and writes the features, only when it ends well. */
    file->has_length = header->data.size > 0;
    if (!file->has_length) {
        file->damage = "perf did not finish writing it";
        return true;
    }
    plain->unread_bytes = header->data.size;
    read_features(file, header);
    return !file->meta->in_several_files || fail(error, FOLDER_ADVICE);
}

static bool read_header(struct perf_file *file, GError **error)
{
    struct span start = byte_stream_peek(&file->plain, sizeof(struct file_header));
    if (file->plain.read_error == EISDIR)
        return fail(error, FOLDER_ADVICE);
    if (file->plain.read_error)
        return fail(error, "%s", g_strerror(file->plain.read_error));
    if (span_starts_with(start, SPAN("2ELIFREP")))
        return fail(error, "it was recorded on a big-endian machine");
    if (!span_starts_with(start, SPAN("PERFILE2")))
        return fail(error, start.size ? "not a perf.data file" : "it is empty");
    if (span_uint(start, offsetof(struct file_header, size), 8) == PIPE_HEADER_BYTES)
        return byte_stream_skip(&file->plain, PIPE_HEADER_BYTES);

    struct file_header header;
    if (start.size < sizeof(header))
        return fail(error, "it is cut short, inside its header");
    memcpy(&header, start.bytes, sizeof(header));
    return read_sections(file, &header, error);
}

struct perf_file *perf_file_open(int fd, GError **error)
{
    autoptr(perf_file) file = g_new0(struct perf_file, 1);
    file->meta = perf_meta_new();
    file->section_budget = MAX_SECTION_BYTES;
    file->plain.fd = fd;
    file->plain.unread_bytes = UINT64_MAX;
    file->inflated.allowance = RATIO_FREE_BYTES;
    file->inflated.zstd = ZSTD_createDStream();
    return read_header(file, error) ? g_steal_pointer(&file) : NULL;
}

void perf_file_close(struct perf_file *file)
{
    ZSTD_freeDStream(file->inflated.zstd);
    perf_meta_free(file->meta);
    g_free(file);
}

struct perf_meta *perf_file_meta(const struct perf_file *file)
{
    return file->meta;
}

const char *perf_file_damage(const struct perf_file *file)
{
    return file->damage;
}

/* Empty unless a whole, well-formed record is at hand. */
static struct span take_record(struct byte_stream *stream)
{
    struct span header = byte_stream_peek(stream, sizeof(struct perf_event_header));
    size_t size = span_uint(header, offsetof(struct perf_event_header, size), 2);
    struct span record = byte_stream_peek(stream, size);
    stream->corrupt |= header.size == sizeof(struct perf_event_header) && size < header.size;
    if (size < sizeof(struct perf_event_header) || record.size < size)
        return (struct span){0};
    stream->start += size;
    stream->allowance -= RECORD_CHARGE_BYTES;
    return record;
}

static void feed_inflater(struct perf_file *file, struct span compressed)
{
    file->inflated.compressed = (ZSTD_inBuffer){compressed.bytes, compressed.size, 0};
    file->inflated.allowance += MAX_RATIO * (int64_t)compressed.size;
}

/* True if the record was perf's own, and has been dealt with. */
static bool absorb_record(struct perf_file *file, struct byte_stream *from, struct span record)
{
    uint64_t type = span_uint(record, 0, 4);
    struct span body = span_from(record, sizeof(struct perf_event_header));
    uint64_t first_word = span_uint(body, 0, 8);
    uint64_t attr_size = span_uint(body, offsetof(struct perf_event_attr, size), 4);

    if (type == RECORD_HEADER_ATTR)
        perf_meta_add_event(file->meta, span_slice(body, 0, attr_size), span_from(body, attr_size));
    else if (type == RECORD_HEADER_FEATURE)
        perf_meta_add_feature(file->meta, first_word, span_from(body, 8));
    else if (type == RECORD_HEADER_BUILD_ID)
        perf_meta_add_build_id(file->meta, record);
    else if (type == RECORD_EVENT_UPDATE && first_word == EVENT_UPDATE_NAME)
        perf_meta_name_event(file->meta, span_uint(body, 8, 8), span_from(body, 16));
    else if (type == RECORD_HEADER_TRACING_DATA || type == RECORD_AUXTRACE)
        byte_stream_skip(from, type == RECORD_AUXTRACE ? first_word : span_uint(body, 0, 4));
    else if (type == RECORD_COMPRESSED && from == &file->plain)
        feed_inflater(file, body);
    else if (type == RECORD_COMPRESSED2 && from == &file->plain)
        feed_inflater(file, span_slice(body, 8, first_word));
    return type >= RECORD_HEADER_ATTR && type != PERF_RECORD_FINISHED_ROUND;
}

static const char *find_damage(const struct perf_file *file)
{
    const struct byte_stream *plain = &file->plain;
    if (plain->read_error)
        return g_strerror(plain->read_error);
    if (file->inflated.allowance < 0)
        return "it inflates to far more than any real recording does";
    if (plain->corrupt || file->inflated.corrupt)
        return "it is damaged";
    bool cut = plain->start < plain->end || file->inflated.start < file->inflated.end ||
               (file->has_length && plain->unread_bytes > 0);
    return cut ? "it is cut short" : NULL;
}

struct span perf_file_next(struct perf_file *file)
{
    for (;;) {
        /* The inflater's input is in the plain window, so it is used up before that moves. */
        struct byte_stream *from = &file->inflated;
        struct span record = from->compressed.src ? take_record(from) : (struct span){0};
        if (record.size == 0 && !from->corrupt && from->allowance >= 0) {
            feed_inflater(file, (struct span){0});
            record = take_record(from = &file->plain);
        }
        if (record.size == 0) {
            file->damage = file->damage ?: find_damage(file);
            return record;
        }
        if (!absorb_record(file, from, record))
            return record;
    }
}
