#include "stacks/context_labels.h"

#include "profile/capture.h"
#include "profile/intern.h"
#include "stacks/process_context.h"
#include "tables/cursor.h"

#include <string.h>

#define CLASH_PREFIX "app."

enum speaker {
    OF_PROCESS,
    OF_THREAD,
};

/* `--by` takes our keys in either case, and two words that are no labels. */
static bool is_ours(const char *name, enum speaker speaker)
{
    static const char *const words[] = {CAPTURE_TIME_KEY, RUN_LABEL, "binary", "activity", NULL};
    enum label_key exact = label_key_named(name);
    if (speaker == OF_THREAD ? label_is_of_trace(exact)
                             : label_info(exact)->traits & LABEL_OF_SERVICE)
        return false;
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return label_key_named(lower) || g_strv_contains(words, lower);
}

static string_id intern_key(struct profile *profile, const void *bytes, size_t size,
                            enum speaker speaker)
{
    g_autofree char *name = context_text(bytes, size);
    /* `--where` ends a key there. */
    g_strdelimit(name, "=", '_');
    g_autofree char *key = g_strconcat(is_ours(name, speaker) ? CLASH_PREFIX : "", name, NULL);
    return profile_intern(profile, key);
}

static string_id intern_value(struct profile *profile, const void *bytes, size_t size)
{
    g_autofree char *text = context_text(bytes, size);
    return profile_intern(profile, text);
}

/* In place of an earlier value of the key, or else as a new label if there are fewer than @most. */
static void put(GArray *labels, string_id key, string_id value, guint most)
{
    guint at = 0;
    while (at < labels->len && g_array_index(labels, struct label, at).key != key)
        at++;
    if (!key || (at == labels->len && at >= most))
        return;
    g_array_set_size(labels, MAX(labels->len, at + 1));
    g_array_index(labels, struct label, at) = label_of_text(key, value);
}

struct process_labels process_labels_make(struct profile *profile, GVariant *decoded)
{
    struct process_labels process = {array_of(struct label), array_of(string_id)};
    g_autoptr(GVariantIter) resource = NULL, thread_keys = NULL;
    g_variant_get(decoded, PROCESS_CONTEXT_TYPE, &resource, &thread_keys);
    const char *key, *value;
    for (int i = 0;
         i < MAX_RESOURCE_LABELS && g_variant_iter_next(resource, "(&s&s)", &key, &value); i++)
        put(process.resource, intern_key(profile, key, strlen(key), OF_PROCESS),
            intern_value(profile, value, strlen(value)), MAX_RESOURCE_LABELS);
    while (process.thread_keys->len <= UINT8_MAX && g_variant_iter_next(thread_keys, "&s", &key))
        g_array_append_val(process.thread_keys,
                           (string_id){intern_key(profile, key, strlen(key), OF_THREAD)});
    return process;
}

void process_labels_clear(struct process_labels *process)
{
    g_array_unref(process->resource);
    g_array_unref(process->thread_keys);
}

static string_id numbered_key(const struct process_labels *process, uint8_t number)
{
    return process && number < process->thread_keys->len
               ? g_array_index(process->thread_keys, string_id, number)
               : 0;
}

static void put_attributes(struct profile *profile, const struct thread_context *context,
                           GArray *labels)
{
    guint most = labels->len + MAX_THREAD_LABELS;
    struct span rest = {context->attributes, context->attribute_bytes};
    while (rest.size >= 2) {
        bool has_key_text = context->source == CONTEXT_GO_LABELS;
        size_t value_at = 2 + (has_key_text ? rest.bytes[0] : 0), end = value_at + rest.bytes[1];
        if (end > rest.size)
            return;
        string_id key = has_key_text ? intern_key(profile, rest.bytes + 2, rest.bytes[0], OF_THREAD)
                                     : numbered_key(context->process, rest.bytes[0]);
        /* Zeros are a gap that could not be filled. */
        if (key && !(has_key_text && memchr(rest.bytes + 2, 0, end - 2)))
            put(labels, key, intern_value(profile, rest.bytes + value_at, rest.bytes[1]), most);
        rest = span_from(rest, end);
    }
}

static void put_id(struct profile *profile, GArray *labels, enum label_key key, const uint8_t *id,
                   size_t size)
{
    char text[2 * TRACE_ID_BYTES + 1] = "";
    for (size_t i = 0; i < 2 * size; i++)
        text[i] = "0123456789abcdef"[id[i / 2] >> (i % 2 ? 0 : 4) & 15];
    if (text[strspn(text, "0")])
        put(labels, key, profile_intern(profile, text), G_MAXUINT);
}

void context_labels_add(struct profile *profile, const struct thread_context *context,
                        struct profile_sample *sample)
{
    g_autoptr(GArray) labels = array_of(struct label);
    if (context->process)
        g_array_append_vals(labels, context->process->resource->data,
                            context->process->resource->len);
    put_attributes(profile, context, labels);
    put_id(profile, labels, LABEL_TRACE_ID, context->ids.trace, TRACE_ID_BYTES);
    put_id(profile, labels, LABEL_SPAN_ID, context->ids.span, SPAN_ID_BYTES);
    struct label_span own = labels_in(profile, sample->labels);
    g_array_append_vals(labels, own.at, own.count);
    labels_assign(profile, sample, (struct label *)labels->data, labels->len);
}
