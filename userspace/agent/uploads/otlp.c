/* A profile's tables become the dictionary's, each entry one place later, after the empty one. */
#include "agent/uploads/otlp.h"

#include "agent/uploads/frame_types.h"
#include "agent/uploads/otlp.pb-c.h"
#include "agent/uploads/series.h"
#include "profile/intern.h"
#include "profile/labels.h"
#include "tables/context/section.h"

#include <string.h>
#include <xxhash.h>

/* More than there are. */
#define MAX_FRAME_TYPES 16

struct builder {
    struct profile *profile;
    struct string_set strings; /* only those in use: a profile also has its traces as text */
    GPtrArray *blocks;         /* freed once the request is packed */
    uint32_t *links;           /* for each set of labels that is a trace: its link, or 0 */
};

static void *keep(struct builder *builder, void *block)
{
    g_ptr_array_add(builder->blocks, block);
    return block;
}

/* @count empty messages, as the array of pointers that protobuf-c wants. */
static void *messages(struct builder *builder, const ProtobufCMessageDescriptor *type, size_t count)
{
    void **pointers = (void **)keep(builder, g_new(void *, count));
    char *storage = keep(builder, g_malloc_n(count, type->sizeof_message));
    for (size_t i = 0; i < count; i++)
        protobuf_c_message_init(type, pointers[i] = storage + i * type->sizeof_message);
    return (void *)pointers;
}

#define NEW(builder, type) (*(void **)messages(builder, &otlp__##type##__descriptor, 1))
#define REPEAT(builder, parent, field, type, count) \
    ((parent)->field =                              \
         messages(builder, &otlp__##type##__descriptor, (parent)->n_##field = (count)))
#define COPY(builder, type, value) keep(builder, g_memdup2(&(type){value}, sizeof(type)))

static uint32_t string_of(struct builder *builder, string_id id)
{
    return string_set_add(&builder->strings, profile_string(builder->profile, id));
}

static Otlp__Value *text_value(struct builder *builder, const char *text)
{
    Otlp__Value *value = NEW(builder, value);
    value->text = keep(builder, g_utf8_make_valid(text, -1));
    return value;
}

/* Returns its position. The table has room for one more. */
static uint32_t add_attribute(struct builder *builder, Otlp__Dictionary *tables, const char *key,
                              const char *text)
{
    Otlp__Attribute *attribute = tables->attributes[tables->n_attributes];
    attribute->key = string_set_add(&builder->strings, key);
    attribute->value = text_value(builder, text);
    return (uint32_t)tables->n_attributes++;
}

static void add_mappings(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    REPEAT(builder, tables, mappings, mapping, profile->mappings->len + 1);
    for (uint32_t i = 0; i < profile->mappings->len; i++) {
        const struct profile_mapping *mapping = profile_mapping(profile, i);
        Otlp__Mapping *out = tables->mappings[i + 1];
        out->memory_start = mapping->elf_vaddr_start;
        out->memory_limit = mapping->elf_vaddr_end;
        out->file_offset = mapping->file_offset;
        out->filename = string_of(builder, mapping->path);
        if (!mapping->build_id)
            continue;
        out->n_attributes = 1;
        out->attributes = COPY(builder, uint32_t,
                               add_attribute(builder, tables, "process.executable.build_id.gnu",
                                             profile_string(profile, mapping->build_id)));
    }
}

static void add_functions(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    REPEAT(builder, tables, functions, function, profile->functions->len + 1);
    for (uint32_t i = 0; i < profile->functions->len; i++) {
        tables->functions[i + 1]->name = string_of(builder, profile_function(profile, i)->name);
        tables->functions[i + 1]->system_name =
            string_of(builder, profile_function(profile, i)->system_name);
        tables->functions[i + 1]->filename = string_of(builder, profile_function(profile, i)->file);
        tables->functions[i + 1]->start_line = profile_function(profile, i)->start_line;
    }
}

static void add_locations(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    Otlp__Line **lines = messages(builder, &otlp__line__descriptor, profile->lines->len + 1);
    for (uint32_t i = 0; i < profile->lines->len; i++) {
        lines[i]->function = profile_line(profile, i)->function + 1;
        lines[i]->line = profile_line(profile, i)->line;
    }
    g_autofree const char **types = frame_types_find(profile);
    g_autoptr(GHashTable) attributes = g_hash_table_new(g_str_hash, g_str_equal);
    REPEAT(builder, tables, locations, location, profile->locations->len + 1);
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        Otlp__Location *out = tables->locations[i + 1];
        out->mapping = location->mapping + 1;
        out->address = location->address;
        out->lines = lines + location->first_line;
        out->n_lines = location->line_count;
        if (!types[i])
            continue;
        if (!g_hash_table_contains(attributes, types[i]))
            g_hash_table_insert(
                attributes, (char *)types[i],
                COPY(builder, uint32_t,
                     add_attribute(builder, tables, "profile.frame.type", types[i])));
        out->attributes = g_hash_table_lookup(attributes, types[i]);
        out->n_attributes = 1;
    }
}

static void add_stacks(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    uint32_t *frames = keep(builder, g_new(uint32_t, profile->frames->len + 1));
    for (uint32_t i = 0; i < profile->frames->len; i++)
        frames[i] = g_array_index(profile->frames, uint32_t, i) + 1;
    REPEAT(builder, tables, stacks, stack, profile->stacks->len + 1);
    for (uint32_t i = 0; i < profile->stacks->len; i++) {
        tables->stacks[i + 1]->locations = frames + profile_stack(profile, i)->first_frame;
        tables->stacks[i + 1]->n_locations = profile_stack(profile, i)->depth;
    }
}

/* False unless @text is an ID of @size bytes, in hex, that is not all zero. */
static bool parse_id(const char *text, uint8_t *id, size_t size)
{
    if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")] ||
        !text[strspn(text, "0")])
        return false;
    for (size_t i = 0; i < size; i++)
        id[i] = (uint8_t)(g_ascii_xdigit_value(text[2 * i]) << 4 |
                          g_ascii_xdigit_value(text[2 * i + 1]));
    return true;
}

/* Unlike the other tables' first entries, this one's has its full size. */
static void add_links(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    uint32_t sets = profile->label_sets->len;
    struct span_ids *ids = keep(builder, g_new0(struct span_ids, sets + 1));
    builder->links = keep(builder, g_new0(uint32_t, sets));
    uint32_t count = 1;
    for (uint32_t set = 0; set < sets; set++)
        if (parse_id(labels_text(profile, set, LABEL_TRACE_ID), ids[count].trace, TRACE_ID_BYTES) &&
            parse_id(labels_text(profile, set, LABEL_SPAN_ID), ids[count].span, SPAN_ID_BYTES))
            builder->links[set] = count++;
    REPEAT(builder, tables, links, link, count);
    for (uint32_t i = 0; i < count; i++) {
        tables->links[i]->trace_id = (ProtobufCBinaryData){TRACE_ID_BYTES, ids[i].trace};
        tables->links[i]->span_id = (ProtobufCBinaryData){SPAN_ID_BYTES, ids[i].span};
    }
}

static void add_strings(struct builder *builder, Otlp__Dictionary *tables)
{
    tables->n_strings = builder->strings.strings->len;
    tables->strings = keep(builder, g_new(char *, tables->n_strings));
    for (size_t id = 0; id < tables->n_strings; id++)
        tables->strings[id] =
            keep(builder, g_utf8_make_valid(builder->strings.strings->pdata[id], -1));
}

static void add_label(struct builder *builder, Otlp__Resource *resource, const char *key,
                      const char *text)
{
    if (!*text)
        return;
    Otlp__KeyValue *attribute = resource->attributes[resource->n_attributes++];
    attribute->key = (char *)key;
    attribute->value = text_value(builder, text);
}

static const char *default_service(const struct profile *profile, uint32_t set)
{
    static const enum label_key keys[] = {LABEL_SERVICE, LABEL_WORKLOAD, LABEL_UNIT, LABEL_PROCESS};
    const char *name = "";
    for (size_t i = 0; i < G_N_ELEMENTS(keys) && !*name; i++)
        name = labels_text(profile, set, keys[i]);
    return name;
}

static Otlp__Resource *resource_of(struct builder *builder, uint32_t set, GTree *labels)
{
    const struct profile *profile = builder->profile;
    struct label_span own = labels_in(profile, set);
    Otlp__Resource *resource = NEW(builder, resource);
    REPEAT(builder, resource, attributes, key_value, g_tree_nnodes(labels) + own.count + 2);
    resource->n_attributes = 0;
    add_label(builder, resource, "service.name",
              g_tree_lookup(labels, "service_name") ?: default_service(profile, set));
    /* A kernel thread has no file, and unspool 0.2.0 did not record it. */
    if (!*labels_text(profile, set, LABEL_EXECUTABLE))
        add_label(builder, resource, label_info(LABEL_EXECUTABLE)->otlp_name,
                  labels_text(profile, set, LABEL_PROCESS));
    for (uint32_t i = 0; i < own.count; i++) {
        if (own.at[i].key == LABEL_SERVICE)
            continue;
        g_autofree char *value = labels_spell(profile, (struct label_span){&own.at[i], 1});
        add_label(builder, resource, label_info(own.at[i].key)->otlp_name, value);
    }
    for (GTreeNode *node = g_tree_node_first(labels); node; node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        if (!g_str_equal(name, "service_name"))
            add_label(builder, resource, g_str_equal(name, "host") ? "host.name" : name,
                      g_tree_node_value(node));
    }
    return resource;
}

static Otlp__ValueType *value_type(struct builder *builder, string_id type, string_id unit)
{
    Otlp__ValueType *out = NEW(builder, value_type);
    out->type = string_of(builder, type);
    out->unit = string_of(builder, unit);
    return out;
}

static void fill_profile(struct builder *builder, Otlp__Profile *out, uint32_t first,
                         uint32_t count)
{
    struct profile *profile = builder->profile;
    bool has_counts = series_has_counts(profile);
    out->sample_type = value_type(builder, profile->type, profile->unit);
    /* Pyroscope knows an off-CPU profile by its type, and by having no period. */
    if (has_counts) {
        out->period_type = out->sample_type;
        out->period = profile->period;
        out->sample_type = value_type(builder, profile_intern(profile, "samples"),
                                      profile_intern(profile, "count"));
    }
    out->time_unix_nano = (uint64_t)profile->start_ns;
    out->duration_nano = (uint64_t)profile->duration_ns;
    REPEAT(builder, out, samples, sample, count);
    for (uint32_t i = 0; i < count; i++) {
        struct profile_sample *sample = profile_sample(profile, first + i);
        out->samples[i]->stack = sample->stack + 1;
        out->samples[i]->link = builder->links[sample->trace];
        out->samples[i]->values = has_counts ? &sample->count : &sample->weight;
        out->samples[i]->n_values = 1;
    }
}

/* The same for a request that is sent again, so that a server can tell. */
static ProtobufCBinaryData profile_id(struct builder *builder, const Otlp__Resource *resource)
{
    XXH128_hash_t id = {.low64 = (uint64_t)builder->profile->start_ns};
    for (size_t i = 0; i < resource->n_attributes; i++) {
        const char *text = resource->attributes[i]->value->text;
        id = XXH3_128bits_withSeed(text, strlen(text), id.low64);
    }
    return (ProtobufCBinaryData){sizeof(id), keep(builder, g_memdup2(&id, sizeof(id)))};
}

static void add_resources(struct builder *builder, Otlp__Request *request, GTree *labels)
{
    const struct profile *profile = builder->profile;
    Otlp__Scope *scope = NEW(builder, scope);
    scope->name = "unspool";
    scope->version = UNSPOOL_VERSION;
    size_t groups = 0;
    for (uint32_t i = 0; i < profile->samples->len; i += series_length(profile, i))
        groups++;
    REPEAT(builder, request, resource_profiles, resource_profiles, groups);

    uint32_t first = 0;
    for (size_t i = 0; i < groups; i++) {
        Otlp__ResourceProfiles *out = request->resource_profiles[i];
        out->resource = resource_of(builder, profile_sample(profile, first)->labels, labels);
        Otlp__ScopeProfiles *scoped = REPEAT(builder, out, scope_profiles, scope_profiles, 1)[0];
        scoped->scope = scope;
        Otlp__Profile *group = REPEAT(builder, scoped, profiles, profile, 1)[0];
        fill_profile(builder, group, first, series_length(profile, first));
        group->profile_id = profile_id(builder, out->resource);
        first += group->n_samples;
    }
}

GBytes *otlp_encode(struct profile *profile, GTree *labels)
{
    g_autoptr(GPtrArray) blocks = g_ptr_array_new_with_free_func(g_free);
    struct builder builder = {.profile = profile, .blocks = blocks};
    string_set_init(&builder.strings);
    Otlp__Request *request = NEW(&builder, request);
    Otlp__Dictionary *tables = request->dictionary = NEW(&builder, dictionary);
    REPEAT(&builder, tables, attributes, attribute, 1 + profile->mappings->len + MAX_FRAME_TYPES);
    tables->n_attributes = 1;
    add_links(&builder, tables);
    add_resources(&builder, request, labels);
    add_mappings(&builder, tables);
    add_functions(&builder, tables);
    add_locations(&builder, tables);
    add_stacks(&builder, tables);
    add_strings(&builder, tables);
    string_set_clear(&builder.strings);

    uint8_t *packed = g_malloc(otlp__request__get_packed_size(request));
    return g_bytes_new_take(packed, otlp__request__pack(request, packed));
}

bool otlp_read_response(const void *body, size_t size, char **rejection)
{
    Otlp__Response *response = otlp__response__unpack(NULL, size, body);
    if (!response)
        return false;
    if (response->partial_success && response->partial_success->rejected_profiles)
        *rejection = g_strdup(response->partial_success->error_message);
    otlp__response__free_unpacked(response, NULL);
    return true;
}
