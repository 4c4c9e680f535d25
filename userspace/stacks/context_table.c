#include "stacks/context_table.h"

#include "base/text.h"
#include "binaries/binary_ids.h"
#include "binaries/binary_reader.h"
#include "profile/intern.h"
#include "stacks/context_labels.h"
#include "stacks/process_context.h"
#include "stacks/sent_codes.h"
#include "tables/runtimes/records.h"

#include <string.h>
#include <xxhash.h>

/* What an entry costs in the finished profile, besides its text: sets of labels, and their index.
 */
#define BYTES_PER_TRACE 192
#define BYTES_PER_ATTRIBUTES 384
#define BYTES_PER_PROCESS 2048

struct process_key {
    uint64_t space, key;
};

/* Kept only as far as it is used. All from @process on is the key. */
struct attributes {
    struct binary *binary; /* NULL unless there are gaps */
    uint32_t process;      /* its position + 1, or 0 */
    struct context_attributes own;
};

struct context {
    struct span_ids ids;
    const struct attributes *attributes;
};

struct context_table {
    struct profile *profile;
    struct name_sources sources;
    uint64_t label_bytes; /* of the budget */
    struct intern_index process_index, index;
    GArray *process_keys;
    GPtrArray *payloads;    /* GBytes, for each of those */
    GArray *processes;      /* struct process_labels, once they are decoded */
    GHashTable *attributes; /* a set */
    GArray *contexts;
};

static size_t key_bytes(const struct attributes *attributes)
{
    return (size_t)(attributes->own.bytes - (const uint8_t *)&attributes->process) +
           attributes->own.size;
}

static guint hash_attributes(const void *data)
{
    const struct attributes *attributes = data;
    return (guint)XXH3_64bits(&attributes->process, key_bytes(attributes));
}

static gboolean equal_attributes(const void *a, const void *b)
{
    const struct attributes *left = a, *right = b;
    return left->own.size == right->own.size &&
           memcmp(&left->process, &right->process, key_bytes(left)) == 0;
}

static void free_attributes(void *data)
{
    struct attributes *attributes = data;
    g_clear_pointer(&attributes->binary, binary_unref);
    g_free(attributes);
}

struct context_table *context_table_new(struct profile *profile, const struct name_sources *sources)
{
    struct context_table *table = g_new(struct context_table, 1);
    *table = (struct context_table){
        .profile = profile,
        .sources = *sources,
        .process_keys = array_of(struct process_key),
        .payloads = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .processes = array_of(struct process_labels),
        .attributes =
            g_hash_table_new_full(hash_attributes, equal_attributes, free_attributes, NULL),
        .contexts = array_of(struct context),
    };
    g_array_set_clear_func(table->processes, (GDestroyNotify)process_labels_clear);
    return table;
}

void context_table_free(struct context_table *table)
{
    intern_index_clear(&table->process_index);
    intern_index_clear(&table->index);
    g_array_unref(table->process_keys);
    g_ptr_array_unref(table->payloads);
    g_array_unref(table->processes);
    g_hash_table_unref(table->attributes);
    g_array_unref(table->contexts);
    g_free(table);
}

/* The budget follows the one for language code, which is a share of the free memory. */
static bool has_room(const struct context_table *table)
{
    static gint was_noticed;
    if (table->label_bytes < 3 * sent_codes_generation_bytes(table->sources.codes))
        return true;
    if (g_atomic_int_compare_and_exchange(&was_noticed, 0, 1))
        notice("applications have too many different labels; some samples keep only their trace");
    return false;
}

static uint32_t intern_process(struct context_table *table, const struct context_section *section)
{
    struct process_key key = {section->space, section->process_key};
    uint32_t known = intern_find_row(&table->process_index, table->process_keys, &key, sizeof(key));
    if (known != INTERN_NONE)
        return known + 1;
    const struct sent_code *sent = sent_codes_find(table->sources.codes, key.space, key.key);
    if (!sent || !has_room(table))
        return 0;
    size_t size = g_bytes_get_size(sent->bytes), start = offsetof(struct language_code, bytes);
    g_ptr_array_add(table->payloads, g_bytes_new_from_bytes(sent->bytes, start, size - start));
    table->label_bytes += 2 * size + BYTES_PER_PROCESS;
    return intern_row(&table->process_index, table->process_keys, &key, sizeof(key)) + 1;
}

static const struct attributes *intern_attributes(struct context_table *table,
                                                  struct attributes *attributes)
{
    struct attributes *kept = g_hash_table_lookup(table->attributes, attributes);
    if (!kept && !has_room(table)) {
        attributes->own = (struct context_attributes){0};
        kept = g_hash_table_lookup(table->attributes, attributes);
    }
    if (kept)
        return kept;
    kept = g_memdup2(attributes, offsetof(struct attributes, own.bytes) + attributes->own.size);
    struct binary *binary =
        kept->own.gap_count
            ? binary_ids_describe(table->sources.binaries, kept->own.binary_id)->binary
            : NULL;
    kept->binary = binary ? binary_ref(binary) : NULL;
    g_hash_table_add(table->attributes, kept);
    table->label_bytes += 2 * kept->own.size + BYTES_PER_ATTRIBUTES;
    return kept;
}

uint32_t context_table_intern(struct context_table *table, const struct context_section *section)
{
    if (!section)
        return 0;
    struct attributes attributes = {.process =
                                        section->process_key ? intern_process(table, section) : 0};
    memcpy(&attributes.own, &section->attributes,
           offsetof(struct context_attributes, bytes) + section->attributes.size);
    struct context context = {section->ids, intern_attributes(table, &attributes)};
    return intern_row(&table->index, table->contexts, &context, sizeof(context)) + 1;
}

uint64_t context_table_finishing_bytes(const struct context_table *table)
{
    return table->label_bytes + (uint64_t)table->contexts->len * BYTES_PER_TRACE;
}

/* A gap that cannot be read stays as zeros. */
static void fill_gap(struct binary_reader *reader, struct attribute_gap gap, uint8_t *bytes)
{
    uint64_t words[MAX_GO_TEXT_BYTES / 8 + 1];
    for (uint64_t i = 0; 8 * i < gap.size; i++)
        if (!binary_reader_word(reader, gap.file_offset + 8 * i, &words[i]))
            return;
    memcpy(bytes + gap.at, words, gap.size);
}

static int compare_binaries(const void *a, const void *b)
{
    const struct attributes *left = a, *right = b;
    return (left->own.binary_id > right->own.binary_id) -
           (left->own.binary_id < right->own.binary_id);
}

/* This changes keys, so nothing can be looked up afterwards. */
static void fill_gaps(struct context_table *table)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(table->attributes), compare_binaries);
    struct binary_reader *reader = NULL;
    for (const GList *link = all; link; link = link->next) {
        struct attributes *attributes = link->data;
        if (attributes->binary && !reader)
            reader = binary_reader_open(attributes->binary);
        for (int i = 0; attributes->binary && i < attributes->own.gap_count; i++)
            fill_gap(reader, attributes->own.gaps[i], attributes->own.bytes);
        if (!link->next || compare_binaries(attributes, link->next->data))
            g_clear_pointer(&reader, binary_reader_close);
    }
}

void context_table_decode(struct context_table *table)
{
    fill_gaps(table);
    g_autoptr(GPtrArray) decoded = process_contexts_decode(table->payloads);
    for (guint i = 0; i < decoded->len; i++) {
        struct process_labels process = process_labels_make(table->profile, decoded->pdata[i]);
        g_array_append_val(table->processes, process);
    }
}

void context_table_resolve(struct context_table *table, struct profile_sample *sample)
{
    if (!sample->trace)
        return;
    const struct context *context =
        &g_array_index(table->contexts, struct context, sample->trace - 1);
    const struct attributes *attributes = context->attributes;
    uint32_t process = attributes->process - 1;
    context_labels_add(table->profile,
                       &(struct thread_context){
                           context->ids,
                           process < table->processes->len
                               ? &g_array_index(table->processes, struct process_labels, process)
                               : NULL,
                           attributes->own.source, attributes->own.bytes, attributes->own.size},
                       sample);
}
