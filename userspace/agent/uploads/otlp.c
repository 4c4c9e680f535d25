/* A profile's tables become the dictionary's, each entry one place later, after the empty one. */
#include "agent/uploads/otlp.h"

#include "agent/uploads/otlp.pb-c.h"
#include "agent/uploads/series.h"
#include "profile/labels.h"

#include <string.h>
#include <xxhash.h>

/* The attribute table: these, then the mappings' build IDs and languages. */
enum {
    ATTRIBUTE_NATIVE = 1,
    ATTRIBUTE_KERNEL,
    FIRST_OF_MAPPINGS,
};

#define FRAME_TYPE "profile.frame.type"

/* The languages whose frame type, in the semantic conventions, is not their name. */
static const struct {
    const char *name, *frame_type;
} renamed_languages[] = {
    {"python", "cpython"},
    {"javascript", "v8js"},
    {"java", "jvm"},
};

struct builder {
    struct profile *profile;
    GPtrArray *blocks;     /* freed once the request is packed */
    uint32_t *frame_types; /* for each mapping: an attribute, or 0 */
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

static Otlp__Value *text_value(struct builder *builder, const char *text)
{
    Otlp__Value *value = NEW(builder, value);
    value->text = keep(builder, g_utf8_make_valid(text, -1));
    return value;
}

static void set_attribute(struct builder *builder, Otlp__Attribute *attribute, const char *key,
                          const char *text)
{
    attribute->key = profile_intern(builder->profile, key);
    attribute->value = text_value(builder, text);
}

/* A perf map does not say which language it is of. */
static uint32_t add_frame_type(struct builder *builder, Otlp__Dictionary *tables, uint32_t position)
{
    static const uint32_t of_kind[] = {
        [CODE_NATIVE] = ATTRIBUTE_NATIVE, [CODE_KERNEL] = ATTRIBUTE_KERNEL, [CODE_JIT] = 0};
    const struct profile_mapping *mapping = profile_mapping(builder->profile, position);
    if (!profile_mapping_is_language(builder->profile, position))
        return of_kind[mapping->kind];

    const char *bracketed = profile_string(builder->profile, mapping->path);
    g_autofree char *name = g_strndup(bracketed + 1, strcspn(bracketed + 1, "]"));
    const char *type = name;
    for (size_t i = 0; i < G_N_ELEMENTS(renamed_languages); i++)
        if (g_str_equal(name, renamed_languages[i].name))
            type = renamed_languages[i].frame_type;
    set_attribute(builder, tables->attributes[tables->n_attributes], FRAME_TYPE, type);
    return (uint32_t)tables->n_attributes++;
}

static void add_mappings(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    REPEAT(builder, tables, mappings, mapping, profile->mappings->len + 1);
    REPEAT(builder, tables, attributes, attribute, 2 * profile->mappings->len + FIRST_OF_MAPPINGS);
    builder->frame_types = keep(builder, g_new(uint32_t, profile->mappings->len));
    set_attribute(builder, tables->attributes[ATTRIBUTE_NATIVE], FRAME_TYPE, "native");
    set_attribute(builder, tables->attributes[ATTRIBUTE_KERNEL], FRAME_TYPE, "kernel");
    tables->n_attributes = FIRST_OF_MAPPINGS;
    for (uint32_t i = 0; i < profile->mappings->len; i++) {
        const struct profile_mapping *mapping = profile_mapping(profile, i);
        Otlp__Mapping *out = tables->mappings[i + 1];
        out->memory_start = mapping->elf_vaddr_start;
        out->memory_limit = mapping->elf_vaddr_end;
        out->file_offset = mapping->file_offset;
        out->filename = mapping->path;
        builder->frame_types[i] = add_frame_type(builder, tables, i);
        if (!mapping->build_id)
            continue;
        out->n_attributes = 1;
        out->attributes = COPY(builder, uint32_t, tables->n_attributes);
        set_attribute(builder, tables->attributes[tables->n_attributes++],
                      "process.executable.build_id.gnu",
                      profile_string(profile, mapping->build_id));
    }
}

static void add_functions(struct builder *builder, Otlp__Dictionary *tables)
{
    const struct profile *profile = builder->profile;
    REPEAT(builder, tables, functions, function, profile->functions->len + 1);
    for (uint32_t i = 0; i < profile->functions->len; i++) {
        tables->functions[i + 1]->name = profile_function(profile, i)->name;
        tables->functions[i + 1]->system_name = profile_function(profile, i)->system_name;
        tables->functions[i + 1]->filename = profile_function(profile, i)->file;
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
    REPEAT(builder, tables, locations, location, profile->locations->len + 1);
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        Otlp__Location *out = tables->locations[i + 1];
        out->mapping = location->mapping + 1;
        out->address = location->address;
        out->lines = lines + location->first_line;
        out->n_lines = location->line_count;
        out->attributes = &builder->frame_types[location->mapping];
        out->n_attributes = *out->attributes != 0;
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

static void add_strings(struct builder *builder, Otlp__Dictionary *tables)
{
    tables->n_strings = profile_string_count(builder->profile);
    tables->strings = keep(builder, g_new(char *, tables->n_strings));
    for (string_id id = 0; id < tables->n_strings; id++)
        tables->strings[id] =
            keep(builder, g_utf8_make_valid(profile_string(builder->profile, id), -1));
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
    const char *workload = labels_text(profile, set, LABEL_WORKLOAD);
    const char *unit = labels_text(profile, set, LABEL_UNIT);
    return *workload ? workload : *unit ? unit : labels_text(profile, set, LABEL_PROCESS);
}

static Otlp__Resource *resource_of(struct builder *builder, uint32_t set, GTree *labels)
{
    const struct profile *profile = builder->profile;
    struct label_span own = labels_in(profile, set);
    Otlp__Resource *resource = NEW(builder, resource);
    REPEAT(builder, resource, attributes, key_value, g_tree_nnodes(labels) + own.count + 1);
    resource->n_attributes = 0;
    add_label(builder, resource, "service.name",
              g_tree_lookup(labels, "service_name") ?: default_service(profile, set));
    for (uint32_t i = 0; i < own.count; i++) {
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
    out->type = type;
    out->unit = unit;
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
    struct builder builder = {profile, blocks, NULL};
    Otlp__Request *request = NEW(&builder, request);
    Otlp__Dictionary *tables = request->dictionary = NEW(&builder, dictionary);
    add_resources(&builder, request, labels);
    add_mappings(&builder, tables);
    add_functions(&builder, tables);
    add_locations(&builder, tables);
    add_stacks(&builder, tables);
    REPEAT(&builder, tables, links, link, 1);
    add_strings(&builder, tables);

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
