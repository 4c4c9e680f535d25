#include "profile/capture.h"
#include "profile/capture_reader.h"
#include "profile/origin.h"
#include "profile/pprof.pb-c.h"
#include "profile/totals.h"

#include <string.h>

#define MAX_TABLE_BYTES (1 << 30)
#define MAX_UNPACKED_BYTES ((size_t)3 << 30)
/* Real tables grow about 12 times as protobuf-c unpacks them; a flood of empty entries, 50 times.
 */
#define MAX_GROWTH 32
#define ARENA_BLOCK_BYTES (1 << 20)
#define MAX_COLUMNS 256
#define MAX_TIME_NS (INT64_MAX / 2)

/* protobuf-c's allocations, which are many, small, and freed together. */
struct arena {
    GPtrArray *blocks;
    char *next;
    size_t room, budget;
    bool exhausted;
};

static void *arena_take(void *context, size_t size)
{
    struct arena *arena = context;
    size = (size + 7) & ~(size_t)7;
    if (size > arena->room || !arena->next) {
        size_t block_size = MAX(size, ARENA_BLOCK_BYTES);
        char *block = block_size <= arena->budget ? g_try_malloc(block_size) : NULL;
        if (!block) {
            arena->exhausted = true;
            return NULL;
        }
        g_ptr_array_add(arena->blocks, arena->next = block);
        arena->room = block_size;
        arena->budget -= block_size;
    }
    arena->room -= size;
    arena->next += size;
    return arena->next - size;
}

static void arena_keep(G_GNUC_UNUSED void *context, G_GNUC_UNUSED void *pointer)
{
}

bool capture_tables_gather(const struct wire_field *field, struct wire whole, void *tables,
                           GError **error)
{
    GByteArray *gathered = ((struct capture_tables *)tables)->gathered;
    size_t size = (size_t)(whole.end - whole.at);
    if (field->number == PROFILE_SAMPLE)
        return true;
    if (gathered->len + size > MAX_TABLE_BYTES)
        return fail(error, "its names and locations take more than %d MiB", MAX_TABLE_BYTES >> 20);
    g_byte_array_append(gathered, whole.at, (guint)size);
    return true;
}

static bool find_string(const struct capture_tables *tables, uint64_t index, string_id *id)
{
    if (index >= tables->strings->len)
        return false;
    *id = g_array_index(tables->strings, string_id, index);
    return true;
}

/* False for an ID that is 0 or taken. */
static bool id_map_add(struct id_map *map, uint64_t id, uint32_t position)
{
    struct id_entry entry = {id, position};
    uint32_t next = map->entries->len;
    if (!next && position == map->in_order && id == position + 1)
        return ++map->in_order;
    return id > map->in_order && intern_row(&map->index, map->entries, &entry, sizeof(id)) == next;
}

static bool read_comments(struct capture_tables *tables, const Pprof__Profile *file, GError **error)
{
    tables->profile->foreign = true;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < file->n_comment; i++) {
        string_id id;
        if (!find_string(tables, file->comment[i], &id))
            return wire_malformed(error);
        if (!g_hash_table_add(seen, GUINT_TO_POINTER(id)))
            continue;
        const char *comment = profile_string(tables->profile, id);
        if (g_str_has_prefix(comment, CAPTURE_VERSION_COMMENT)) {
            const char *version = comment + strlen(CAPTURE_VERSION_COMMENT);
            if (!g_ascii_string_to_unsigned(version, 10, 1, CAPTURE_VERSION, NULL, NULL))
                return fail(error, "capture format %.20s needs a newer unspool", version);
            tables->profile->foreign = false;
        } else if (g_str_equal(comment, CAPTURE_EXCERPT_COMMENT)) {
            tables->profile->is_excerpt = true;
        } else if (g_str_equal(comment, CAPTURE_FOREIGN_COMMENT)) {
            tables->profile->has_foreign_labels = true;
        } else if (g_str_has_prefix(comment, CAPTURE_TOTALS_COMMENT)) {
            /* Captures that pprof has merged hold the totals of each. */
            struct profile_totals totals;
            if (!totals_from_json(comment + strlen(CAPTURE_TOTALS_COMMENT), &totals))
                return wire_malformed(error);
            totals_add(&tables->profile->totals, &totals);
        } else {
            origin_read_comment(tables->profile, comment);
        }
    }
    tables->profile->has_foreign_labels |= tables->profile->foreign;
    return true;
}

static bool read_column(const struct capture_tables *tables, const Pprof__ValueType *in,
                        struct profile_column *column)
{
    return find_string(tables, in->type, &column->type) &&
           find_string(tables, in->unit, &column->unit);
}

static bool read_columns(struct capture_tables *tables, const Pprof__Profile *file,
                         const char *wanted, GError **error)
{
    struct profile *profile = tables->profile;
    string_id chosen = profile_intern(profile, wanted);
    if (!file->n_sample_type ||
        (!wanted && !find_string(tables, file->default_sample_type, &chosen)))
        return wire_malformed(error);
    if (file->n_sample_type > MAX_COLUMNS)
        return fail(error, "it has more than %d sample types", MAX_COLUMNS);

    g_autoptr(GString) offered = g_string_new(NULL);
    struct profile_column columns[MAX_COLUMNS];
    uint32_t count = (uint32_t)file->n_sample_type, weight = count;
    for (uint32_t i = 0; i < count; i++) {
        if (!read_column(tables, file->sample_type[i], &columns[i]))
            return wire_malformed(error);
        if (columns[i].type == chosen)
            weight = i;
        if (offered->len < 200)
            g_string_append_printf(offered, "%s%.40s", i ? ", " : "",
                                   profile_string(profile, columns[i].type));
    }
    if (wanted && weight == count)
        return fail_usage(error, "no sample type '%s'; it has %s", wanted, offered->str);
    /* As in pprof, the last is the default where none is named. */
    profile_set_columns(profile, columns, count, MIN(weight, count - 1));
    return true;
}

static void read_times(struct capture_tables *tables, const Pprof__Profile *file)
{
    struct profile *profile = tables->profile;
    struct profile_column period_type;
    bool has_period = file->period_type && read_column(tables, file->period_type, &period_type);
    if (has_period && period_type.type == profile->type) {
        profile->period = MAX(file->period, 0);
    } else if (has_period) {
        profile->other_period_type = period_type;
        profile->other_period = file->period;
    }
    profile->start_ns = CLAMP(file->time_nanos, 0, MAX_TIME_NS);
    profile->duration_ns = CLAMP(file->duration_nanos, 0, MAX_TIME_NS);
}

static bool read_mapping(struct capture_tables *tables, const Pprof__Mapping *in)
{
    struct profile_mapping mapping = {
        .kind = in->code_kind,
        .elf_vaddr_start = tables->profile->foreign ? in->file_offset : in->memory_start,
        .file_offset = in->file_offset,
    };
    mapping.elf_vaddr_end = mapping.elf_vaddr_start + (in->memory_limit - in->memory_start);
    if (!find_string(tables, in->filename, &mapping.path) ||
        !find_string(tables, in->build_id, &mapping.build_id) || in->code_kind > CODE_JIT)
        return false;
    if (!in->code_kind &&
        g_str_has_prefix(profile_string(tables->profile, mapping.path), "[kernel"))
        mapping.kind = CODE_KERNEL;
    return id_map_add(&tables->mappings, in->id, profile_add_mapping(tables->profile, &mapping));
}

static bool read_function(struct capture_tables *tables, const Pprof__Function *in)
{
    struct profile_function function = {.start_line = (uint32_t)in->start_line};
    if (!find_string(tables, in->name, &function.name) ||
        !find_string(tables, in->system_name, &function.system_name) ||
        !find_string(tables, in->filename, &function.file))
        return false;
    function.name = function.name ?: function.system_name;
    if (tables->profile->foreign && !function.system_name)
        function.system_name = function.name;
    return id_map_add(&tables->functions, in->id, profile_add_function(tables->profile, &function));
}

static bool read_location(struct capture_tables *tables, const Pprof__Profile *file,
                          const Pprof__Location *in)
{
    struct profile *profile = tables->profile;
    g_autofree struct profile_line *lines = g_new(struct profile_line, in->n_line);
    for (size_t i = 0; i < in->n_line; i++) {
        lines[i].function = id_map_find(&tables->functions, in->line[i]->function_id);
        lines[i].line = (uint32_t)CLAMP(in->line[i]->line, 0, UINT32_MAX);
        if (lines[i].function == INTERN_NONE)
            return false;
    }

    uint64_t address = in->address;
    uint32_t mapping = id_map_find(&tables->mappings, in->mapping_id);
    if (mapping == INTERN_NONE)
        mapping = profile_share_mapping(profile, &(struct profile_mapping){0});
    else if (address >= file->mapping[mapping]->memory_start)
        address += profile_mapping(profile, mapping)->elf_vaddr_start -
                   file->mapping[mapping]->memory_start;
    uint32_t marks = (in->guessed ? LOCATION_GUESSED : 0) |
                     (in->interpreter ? LOCATION_INTERPRETER : 0) |
                     (in->line_guessed ? LOCATION_LINE_GUESSED : 0);
    return id_map_add(
        &tables->locations, in->id,
        profile_append_location(profile, mapping, address, marks, lines, (uint32_t)in->n_line));
}

static bool read_entries(struct capture_tables *tables, const Pprof__Profile *file)
{
    for (size_t i = 0; i < file->n_mapping; i++)
        if (!read_mapping(tables, file->mapping[i]))
            return false;
    for (size_t i = 0; i < file->n_function; i++)
        if (!read_function(tables, file->function[i]))
            return false;
    for (size_t i = 0; i < file->n_location; i++)
        if (!read_location(tables, file, file->location[i]))
            return false;
    return true;
}

void capture_tables_init(struct capture_tables *tables)
{
    *tables = (struct capture_tables){
        .gathered = g_byte_array_new(),
        .profile = profile_new(),
        .strings = array_of(string_id),
        .mappings.entries = array_of(struct id_entry),
        .functions.entries = array_of(struct id_entry),
        .locations.entries = array_of(struct id_entry),
    };
}

bool capture_tables_unpack(struct capture_tables *tables, const char *sample_type, GError **error)
{
    g_autoptr(GByteArray) gathered = g_steal_pointer(&tables->gathered);
    g_autoptr(GPtrArray) blocks = g_ptr_array_new_with_free_func(g_free);
    size_t budget = (size_t)MAX_GROWTH * (gathered->len + ARENA_BLOCK_BYTES);
    struct arena arena = {.blocks = blocks, .budget = MIN(budget, MAX_UNPACKED_BYTES)};
    ProtobufCAllocator allocator = {arena_take, arena_keep, &arena};
    const Pprof__Profile *file = pprof__profile__unpack(&allocator, gathered->len, gathered->data);
    if (arena.exhausted)
        return fail(error, "its names and locations need too much memory");
    if (!file || !file->n_string_table || *file->string_table[0])
        return wire_malformed(error);

    for (size_t i = 0; i < file->n_string_table; i++) {
        string_id id = profile_intern(tables->profile, file->string_table[i]);
        g_array_append_val(tables->strings, id);
    }
    if (!read_comments(tables, file, error) || !read_columns(tables, file, sample_type, error))
        return false;
    read_times(tables, file);
    return read_entries(tables, file) || wire_malformed(error);
}

void capture_tables_clear(struct capture_tables *tables)
{
    struct id_map *maps[] = {&tables->mappings, &tables->functions, &tables->locations};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++) {
        g_array_unref(maps[i]->entries);
        intern_index_clear(&maps[i]->index);
    }
    g_array_unref(tables->strings);
    g_clear_pointer(&tables->gathered, g_byte_array_unref);
    g_clear_pointer(&tables->profile, profile_free);
}
