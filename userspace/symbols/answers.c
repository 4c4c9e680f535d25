#include "symbols/answers.h"

#include "symbols/demangle.h"

#define SEND_EVERY_BYTES (64 << 10)
#define SEND_EVERY_US 100000
/* What a batch may add to the parent's memory. Real C++ averages under 2 KiB for each query. */
#define MAX_BYTES_PER_QUERY (16 << 10)
#define MAX_BYTES_SLACK (32 << 20)

struct answer_writer {
    struct channel *parent;
    GString *message;
    int64_t sent_us;
    /*
     * Each string's number. A file's path is made anew for each unit, so its key is its digest. A
     * function's name is mapped, so its key is its address, and its page is not touched again.
     */
    GHashTable *numbers;
    uint64_t generation;
    GString *shown;
    GError *error;
};

static void append_word(GString *message, uint32_t word)
{
    g_string_append_len(message, (const char *)&word, sizeof word);
}

struct answer_writer *answer_writer_new(struct channel *parent)
{
    struct answer_writer *writer = g_new(struct answer_writer, 1);
    *writer = (struct answer_writer){
        .parent = parent,
        .message = g_string_new(NULL),
        .sent_us = g_get_monotonic_time(),
        .numbers = g_hash_table_new(NULL, NULL),
        .shown = g_string_new(NULL),
    };
    append_word(writer->message, 0);
    return writer;
}

void answer_writer_free(struct answer_writer *writer)
{
    g_string_free(writer->message, true);
    g_string_free(writer->shown, true);
    g_hash_table_unref(writer->numbers);
    g_clear_error(&writer->error);
    g_free(writer);
}

static void send_message(struct answer_writer *writer, uint32_t kind)
{
    memcpy(writer->message->str, &kind, sizeof kind);
    if (!writer->error)
        channel_send(writer->parent, writer->message->str, writer->message->len, -1,
                     &writer->error);
    g_string_truncate(writer->message, sizeof kind);
    writer->sent_us = g_get_monotonic_time();
}

void answer_writer_forget_addresses(struct answer_writer *writer)
{
    writer->generation++;
}

static void append_string(struct answer_writer *writer, const char *text, uint64_t key,
                          bool demangled)
{
    void *number;
    if (g_hash_table_lookup_extended(writer->numbers, GSIZE_TO_POINTER(key), NULL, &number)) {
        append_word(writer->message, GPOINTER_TO_UINT(number));
        return;
    }
    guint next = g_hash_table_size(writer->numbers);
    g_hash_table_insert(writer->numbers, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(next));
    append_word(writer->message, next);
    size_t length = strnlen(text, DEMANGLE_MAX_NAME_BYTES);
    g_string_append_c(g_string_append_len(writer->message, text, (gssize)length), '\0');
    if (demangled && !text[length]) {
        demangle(text, writer->shown);
        if (!g_str_equal(text, writer->shown->str))
            g_string_append_len(writer->message, writer->shown->str, (gssize)writer->shown->len);
    }
    g_string_append_c(writer->message, '\0');
}

void answer_writer_add(struct answer_writer *writer, size_t index, const struct dwarf_frame *frames,
                       size_t count, bool demangled)
{
    append_word(writer->message, (uint32_t)index);
    append_word(writer->message, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        const char *function = frames[i].function, *file = frames[i].file;
        uint64_t seed = writer->generation << 1 | demangled;
        append_string(writer, function, XXH3_64bits_withSeed(&function, sizeof function, seed),
                      demangled);
        append_string(writer, file, XXH3_64bits(file, strlen(file)), false);
        append_word(writer->message, frames[i].line);
        append_word(writer->message, frames[i].start_line);
    }
    if (writer->message->len > SEND_EVERY_BYTES ||
        g_get_monotonic_time() - writer->sent_us > SEND_EVERY_US)
        send_message(writer, RESOLVER_ANSWERS);
}

bool answer_writer_finish(struct answer_writer *writer, GError **error)
{
    send_message(writer, RESOLVER_DONE);
    if (!writer->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&writer->error));
    return false;
}

struct string_pair {
    const char *original;
    const char *shown;
};

struct answer_reader {
    size_t query_count;
    size_t answer_count;
    bool *answered;
    size_t bytes_allowed;
    GArray *pairs;
    GStringChunk *text;
};

struct answer_reader *answer_reader_new(size_t query_count)
{
    struct answer_reader *reader = g_new(struct answer_reader, 1);
    *reader = (struct answer_reader){
        .query_count = query_count,
        .answered = g_new0(bool, query_count),
        .bytes_allowed = query_count * MAX_BYTES_PER_QUERY + MAX_BYTES_SLACK,
        .pairs = g_array_new(false, false, sizeof(struct string_pair)),
        .text = g_string_chunk_new(16 << 10),
    };
    return reader;
}

void answer_reader_free(struct answer_reader *reader)
{
    g_free(reader->answered);
    g_array_unref(reader->pairs);
    g_string_chunk_free(reader->text);
    g_free(reader);
}

uint32_t answer_reader_percent(const struct answer_reader *reader)
{
    return (uint32_t)(reader->answer_count * 100 / MAX(reader->query_count, 1));
}

static bool read_pair(struct answer_reader *reader, struct cursor *bytes, struct string_pair *pair)
{
    uint64_t number = cursor_u32(bytes);
    if (number == reader->pairs->len) {
        pair->original = g_string_chunk_insert(reader->text, cursor_string(bytes));
        const char *shown = cursor_string(bytes);
        pair->shown = *shown ? g_string_chunk_insert(reader->text, shown) : pair->original;
        g_array_append_val(reader->pairs, *pair);
    }
    if (number >= reader->pairs->len)
        return false;
    *pair = g_array_index(reader->pairs, struct string_pair, number);
    return true;
}

static bool read_answer(struct answer_reader *reader, struct cursor *bytes, answer_visitor visit,
                        void *context)
{
    uint64_t index = cursor_u32(bytes);
    uint64_t count = cursor_u32(bytes);
    if (index >= reader->query_count || reader->answered[index] || count - 1 >= DWARF_MAX_FRAMES)
        return false;
    struct symbol_frame frames[DWARF_MAX_FRAMES];
    for (size_t i = 0; i < count; i++) {
        struct string_pair function, file;
        if (!read_pair(reader, bytes, &function) || !read_pair(reader, bytes, &file) ||
            cursor_left(bytes) < 8)
            return false;
        uint32_t line = cursor_u32(bytes);
        frames[i] = (struct symbol_frame){function.shown, function.original, file.original, line,
                                          cursor_u32(bytes)};
    }
    reader->answered[index] = true;
    reader->answer_count++;
    visit(index, frames, count, context);
    return true;
}

bool answer_reader_read(struct answer_reader *reader, struct cursor bytes, answer_visitor visit,
                        void *context, GError **error)
{
    if (cursor_left(&bytes) > reader->bytes_allowed)
        return fail(error, "its names take over %d KiB for each address",
                    MAX_BYTES_PER_QUERY >> 10);
    reader->bytes_allowed -= cursor_left(&bytes);
    while (cursor_left(&bytes))
        if (!read_answer(reader, &bytes, visit, context))
            return fail(error, "the worker's answer is malformed");
    return true;
}
