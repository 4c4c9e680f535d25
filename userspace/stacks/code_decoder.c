#include "stacks/code_decoder.h"

#include "base/shortage.h"
#include "sandbox/worker.h"
#include "tables/runtimes/runtime.h"

#include <string.h>

#define QUESTIONS "a(ayau)"
#define ANSWERS "a(ssuuau)"
#define BATCH_CODES 256
#define MAX_MESSAGE_BYTES (256 << 20)
#define MAX_TEXT_BYTES 1024
/* Each batch that stops a worker is split in two, and so is each half that does. */
#define MAX_FAILURES 32

static const struct worker_limits limits = {.memory_bytes = 512 << 20, .reply_seconds = 10};

static GVariant *words_new(const uint32_t *words, size_t count)
{
    return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT32, words, count, sizeof(uint32_t));
}

static bool send_variant(struct channel *channel, GVariantBuilder *builder, GError **error)
{
    g_autoptr(GVariant) message = g_variant_ref_sink(g_variant_builder_end(builder));
    return channel_send(channel, g_variant_get_data(message), g_variant_get_size(message), -1,
                        error);
}

static GVariant *receive_variant(struct channel *channel, const char *type)
{
    g_autoptr(GBytes) message = channel_receive(channel, MAX_MESSAGE_BYTES, NULL, NULL);
    return message
               ? g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), message, false))
               : NULL;
}

/* This and the next run in the worker. An empty name is no answer. */
static void decode(GVariant *question, GVariantBuilder *answers)
{
    g_autoptr(GVariant) bytes = g_variant_get_child_value(question, 0);
    g_autoptr(GVariant) asked = g_variant_get_child_value(question, 1);
    size_t count;
    const uint32_t *positions = g_variant_get_fixed_array(asked, &count, sizeof(uint32_t));
    g_autofree uint32_t *lines = g_new0(uint32_t, count);
    g_autoptr(GString) name = g_string_new(NULL), file = g_string_new(NULL);
    struct decoded_function function = {.name = name, .file = file};
    struct copied_code code;
    if (!copied_code_open((struct span){g_variant_get_data(bytes), g_variant_get_size(bytes)},
                          &code) ||
        !runtime_decode(&code, positions, count, &function, lines))
        g_string_truncate(name, 0);
    g_autofree char *valid_name =
        g_utf8_make_valid(name->str, (gssize)MIN(name->len, MAX_TEXT_BYTES));
    g_autofree char *valid_file =
        g_utf8_make_valid(file->str, (gssize)MIN(file->len, MAX_TEXT_BYTES));
    g_variant_builder_add(answers, "(ssuu@au)", valid_name, valid_file, function.first_line,
                          function.first_column, words_new(lines, count));
}

static bool decoder_main(struct channel *parent, GError **error)
{
    for (;;) {
        g_autoptr(GVariant) questions = receive_variant(parent, QUESTIONS);
        if (!questions)
            return true;
        GVariantBuilder answers;
        g_variant_builder_init(&answers, G_VARIANT_TYPE(ANSWERS));
        for (size_t i = 0; i < g_variant_n_children(questions); i++) {
            g_autoptr(GVariant) question = g_variant_get_child_value(questions, i);
            decode(question, &answers);
        }
        if (!send_variant(parent, &answers, error))
            return false;
    }
}

static void take_answer(struct code_question *question, GVariant *answers, size_t index)
{
    const char *name, *file;
    g_autoptr(GVariant) found = NULL;
    g_variant_get_child(answers, index, "(&s&suu@au)", &name, &file, &question->first_line,
                        &question->first_column, &found);
    size_t count;
    const uint32_t *lines = g_variant_get_fixed_array(found, &count, sizeof(uint32_t));
    if (!*name || count != question->count)
        return;
    question->name = g_strdup(name);
    question->file = g_strdup(file);
    memcpy(question->lines, lines, count * sizeof(uint32_t));
}

static bool ask(struct channel *worker, struct code_question **batch, size_t count)
{
    GVariantBuilder questions;
    g_variant_builder_init(&questions, G_VARIANT_TYPE(QUESTIONS));
    for (size_t i = 0; i < count; i++)
        g_variant_builder_add(
            &questions, "(@ay@au)",
            g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, batch[i]->bytes, true),
            words_new(batch[i]->positions, batch[i]->count));
    g_autoptr(GVariant) answers =
        send_variant(worker, &questions, NULL) ? receive_variant(worker, ANSWERS) : NULL;
    if (!answers || g_variant_n_children(answers) != count)
        return false;
    for (size_t i = 0; i < count; i++)
        take_answer(batch[i], answers, i);
    return true;
}

static void start_worker(void *worker, void *context G_GNUC_UNUSED)
{
    g_clear_pointer((struct channel **)worker, channel_close);
    *(struct channel **)worker = worker_start(decoder_main, &limits, NULL);
}

void code_decoder_answer(struct code_question *questions, size_t count)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        if (questions[i].bytes && questions[i].count)
            g_ptr_array_add(open, &questions[i]);

    autoptr(channel) worker = NULL;
    size_t most = BATCH_CODES;
    for (size_t done = 0, failures = 0; done < open->len && failures < MAX_FAILURES;) {
        if (!worker && (!shortage_outlast(start_worker, &worker, NULL, NULL) || !worker))
            return;
        size_t size = MIN(most, open->len - done);
        bool answered = ask(worker, (struct code_question **)open->pdata + done, size);
        if (!answered) {
            g_clear_pointer(&worker, channel_close);
            failures++;
        }
        done += answered || size == 1 ? size : 0;
        most = size == 1 && !answered ? BATCH_CODES : answered ? most : size / 2;
    }
}

void code_question_clear(struct code_question *question)
{
    g_clear_pointer(&question->name, g_free);
    g_clear_pointer(&question->file, g_free);
}
