#include "stacks/process_context.h"

#include "base/shortage.h"
#include "sandbox/worker.h"
#include "stacks/process_context.pb-c.h"

#include <inttypes.h>

#define MAX_MESSAGE_BYTES (1 << 20)
#define MAX_THREAD_KEYS 256

static const struct worker_limits limits = {.memory_bytes = 64 << 20, .reply_seconds = 10};

char *context_text(const void *bytes, size_t size)
{
    return g_utf8_make_valid(size ? bytes : "", (gssize)MIN(size, MAX_CONTEXT_TEXT_BYTES));
}

/* NULL for a list or a map. */
static char *spell_value(const Context__Value *value)
{
    switch (value ? value->kind_case : CONTEXT__VALUE__KIND__NOT_SET) {
    case CONTEXT__VALUE__KIND_TEXT:
        return context_text(value->text.data, value->text.len);
    case CONTEXT__VALUE__KIND_FLAG:
        return g_strdup(value->flag ? "true" : "false");
    case CONTEXT__VALUE__KIND_NUMBER:
        return g_strdup_printf("%" PRId64, value->number);
    default:
        return NULL;
    }
}

static void add_resource(const Context__Resource *resource, GVariantBuilder *labels)
{
    for (size_t i = 0, kept = 0; i < resource->n_attributes && kept < MAX_RESOURCE_LABELS; i++) {
        const Context__Attribute *attribute = resource->attributes[i];
        g_autofree char *key = context_text(attribute->key.data, attribute->key.len);
        g_autofree char *value = spell_value(attribute->value);
        /* Some SDKs publish these unasked, and they can hold secrets. */
        if (!value || g_str_has_prefix(key, "process.command") ||
            g_str_has_prefix(key, "container.command") ||
            g_str_has_prefix(key, "process.environment"))
            continue;
        g_variant_builder_add(labels, "(ss)", key, value);
        kept++;
    }
}

static const Context__List *find_thread_keys(const Context__Process *process)
{
    for (size_t i = 0; i < process->n_attributes; i++) {
        const Context__Attribute *attribute = process->attributes[i];
        g_autofree char *key = context_text(attribute->key.data, attribute->key.len);
        if (g_str_equal(key, "threadlocal.attribute_key_map") && attribute->value &&
            attribute->value->kind_case == CONTEXT__VALUE__KIND_LIST)
            return attribute->value->list;
    }
    return NULL;
}

GVariant *process_context_parse(const uint8_t *payload, size_t size)
{
    GVariantBuilder labels, keys;
    g_variant_builder_init(&labels, G_VARIANT_TYPE("a(ss)"));
    g_variant_builder_init(&keys, G_VARIANT_TYPE_STRING_ARRAY);
    Context__Process *process = context__process__unpack(NULL, size, payload);
    if (process && process->resource)
        add_resource(process->resource, &labels);
    const Context__List *list = process ? find_thread_keys(process) : NULL;
    for (size_t i = 0; list && i < MIN(list->n_items, MAX_THREAD_KEYS); i++) {
        g_autofree char *key = context_text(list->items[i]->text.data, list->items[i]->text.len);
        g_variant_builder_add(&keys, "s", key);
    }
    context__process__free_unpacked(process, NULL);
    return g_variant_ref_sink(g_variant_new(PROCESS_CONTEXT_TYPE, &labels, &keys));
}

static bool decoder_main(struct channel *parent, GError **error)
{
    for (;;) {
        g_autoptr(GBytes) payload = channel_receive(parent, MAX_MESSAGE_BYTES, NULL, NULL);
        if (!payload)
            return true;
        g_autoptr(GVariant) answer =
            process_context_parse(g_bytes_get_data(payload, NULL), g_bytes_get_size(payload));
        if (!channel_send(parent, g_variant_get_data(answer), g_variant_get_size(answer), -1,
                          error))
            return false;
    }
}

static void start_worker(void *worker, void *context G_GNUC_UNUSED)
{
    g_clear_pointer((struct channel **)worker, channel_close);
    *(struct channel **)worker = worker_start(decoder_main, &limits, NULL);
}

GPtrArray *process_contexts_decode(const GPtrArray *payloads)
{
    GPtrArray *answers = g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_unref);
    autoptr(channel) worker = NULL;
    for (guint i = 0; i < payloads->len; i++) {
        if (!worker && (!shortage_outlast(start_worker, &worker, NULL, NULL) || !worker))
            break;
        size_t size;
        const void *payload = g_bytes_get_data(payloads->pdata[i], &size);
        g_autoptr(GBytes) answer = channel_send(worker, payload, size, -1, NULL)
                                       ? channel_receive(worker, MAX_MESSAGE_BYTES, NULL, NULL)
                                       : NULL;
        if (!answer) {
            g_clear_pointer(&worker, channel_close);
            answer = g_bytes_new(NULL, 0);
        }
        g_ptr_array_add(answers, g_variant_ref_sink(g_variant_new_from_bytes(
                                     G_VARIANT_TYPE(PROCESS_CONTEXT_TYPE), answer, false)));
    }
    return answers;
}
