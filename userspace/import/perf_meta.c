#include "import/perf_meta.h"

/* The numbers of perf's HEADER_* sections. */
enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_OSRELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CPUDESC = 8,
    FEATURE_EVENT_DESC = 12,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_CLOCK_DATA = 29,
};

#define MISC_BUILD_ID_SIZE (1 << 15)
#define CLOCK_DATA_VERSION 1
#define BUILD_ID_BYTES 20
#define MAX_IDS_PER_PATH 64
/* Patterns for the parts of an event's name. Each kind of core has a PMU of its own. */
#define CORE_PMU "(?:cpu|cpu_\\w+|armv\\d\\w*|apple_\\w+)"
#define MODIFIERS ":[ukhIGHpPSDWebRX]+"

static const char *const hardware_names[] = {
    "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
};
static const char *const software_names[] = {
    "cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
    "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

char *span_to_string(struct span padded)
{
    return padded.size ? g_strndup((const char *)padded.bytes, padded.size) : g_strdup("");
}

char *span_to_hex(struct span bytes)
{
    GString *hex = g_string_new(NULL);
    for (size_t i = 0; i < bytes.size; i++)
        g_string_append_printf(hex, "%02x", bytes.bytes[i]);
    return g_string_free(hex, false);
}

static void free_event(void *event)
{
    g_free(((struct perf_event *)event)->name);
    g_free(event);
}

struct perf_meta *perf_meta_new(void)
{
    struct perf_meta *meta = g_new0(struct perf_meta, 1);
    meta->events = g_ptr_array_new_with_free_func(free_event);
    meta->events_by_id = g_hash_table_new(NULL, NULL);
    meta->build_ids =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    return meta;
}

void perf_meta_free(struct perf_meta *meta)
{
    g_ptr_array_unref(meta->events);
    g_hash_table_unref(meta->events_by_id);
    g_hash_table_unref(meta->build_ids);
    g_free(meta->arch);
    g_free(meta->cpu_model);
    g_free(meta->kernel_release);
    g_free(meta);
}

static char *generic_name(const struct perf_event_attr *attr)
{
    uint32_t config = (uint32_t)attr->config; /* the upper half picks a kind of core */
    if (attr->type == PERF_TYPE_HARDWARE && config < G_N_ELEMENTS(hardware_names))
        return g_strdup(hardware_names[config]);
    if (attr->type == PERF_TYPE_SOFTWARE && config < G_N_ELEMENTS(software_names))
        return g_strdup(software_names[config]);
    return g_strdup_printf("event-%u-%#llx", attr->type, attr->config);
}

void perf_meta_add_event(struct perf_meta *meta, struct span attr, struct span ids)
{
    if (attr.size < PERF_ATTR_SIZE_VER0 || meta->events->len == MAX_PERF_EVENTS)
        return;
    struct perf_event *event = g_new0(struct perf_event, 1);
    memcpy(&event->attr, attr.bytes, MIN(attr.size, sizeof(event->attr)));
    event->name = generic_name(&event->attr);
    g_ptr_array_add(meta->events, event);
    for (struct cursor each = cursor_over(ids); cursor_left(&each) >= sizeof(uint64_t);)
        g_hash_table_insert(meta->events_by_id, GSIZE_TO_POINTER(cursor_u64(&each)), event);
}

char *perf_event_short_name(const char *name)
{
    g_autoptr(GRegex) decoration =
        g_regex_new("^" CORE_PMU "/([\\w.-]+)(?:" MODIFIERS ")?(?:,[^/]*)?/:?\\w*$|"
                    "^([\\w.:-]+)/[^/]*=[^/]*/\\w*$|^(.+)" MODIFIERS "$",
                    G_REGEX_RAW, 0, NULL);
    return g_regex_replace(decoration, name, -1, 0, "\\1\\2\\3", 0, NULL) ?: g_strdup(name);
}

static void name_event(struct perf_event *event, struct span padded)
{
    g_autofree char *name = span_to_string(span_slice(padded, 0, 256));
    if (event && *name) {
        g_free(event->name);
        event->name = perf_event_short_name(name);
    }
}

void perf_meta_name_event(struct perf_meta *meta, uint64_t id, struct span name)
{
    name_event(g_hash_table_lookup(meta->events_by_id, GSIZE_TO_POINTER(id)), name);
}

static struct span read_string(struct cursor *cursor)
{
    return cursor_span(cursor, cursor_u32(cursor));
}

static void read_event_names(struct perf_meta *meta, struct cursor *cursor)
{
    uint32_t count = cursor_u32(cursor);
    uint32_t attr_size = cursor_u32(cursor);
    for (uint32_t i = 0; i < MIN(count, meta->events->len); i++) {
        cursor_span(cursor, attr_size);
        uint64_t id_count = cursor_u32(cursor);
        name_event(meta->events->pdata[i], read_string(cursor));
        cursor_span(cursor, id_count * sizeof(uint64_t));
    }
}

/* Before Linux 5.11, perf noted no size, and padded the IDs of 8 and 16 bytes with zeros. */
static size_t unpadded_size(struct span id)
{
    return span_uint(id, 16, 4) ? id.size : span_uint(id, 8, 8) ? 16 : 8;
}

void perf_meta_add_build_id(struct perf_meta *meta, struct span record)
{
    struct cursor cursor = cursor_at(record, offsetof(struct perf_event_header, misc));
    uint64_t misc = cursor_uint(&cursor, 2);
    cursor_span(&cursor, 2 + 4); /* the record's size, and a PID */
    struct span id = cursor_span(&cursor, BUILD_ID_BYTES);
    uint8_t size = (uint8_t)cursor_u32(&cursor);
    if (cursor.failed)
        return;
    g_autofree char *hex =
        span_to_hex(span_slice(id, 0, misc & MISC_BUILD_ID_SIZE ? size : unpadded_size(id)));
    g_autofree char *path = span_to_string(cursor_span(&cursor, cursor_left(&cursor)));

    GPtrArray *ids = g_hash_table_lookup(meta->build_ids, path);
    if (!ids) {
        ids = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(meta->build_ids, g_steal_pointer(&path), ids);
    }
    if (ids->len < MAX_IDS_PER_PATH &&
        !g_ptr_array_find_with_equal_func(ids, hex, g_str_equal, NULL))
        g_ptr_array_add(ids, g_steal_pointer(&hex));
}

static void read_build_ids(struct perf_meta *meta, struct span section)
{
    uint64_t size;
    while ((size = span_uint(section, offsetof(struct perf_event_header, size), 2)) > 0) {
        perf_meta_add_build_id(meta, span_slice(section, 0, size));
        section = span_from(section, size);
    }
}

static void read_times(struct cursor *cursor, uint64_t *first_ns, uint64_t *second_ns)
{
    *first_ns = cursor_u64(cursor);
    *second_ns = cursor_u64(cursor);
}

static void read_date(struct perf_meta *meta, struct cursor *cursor)
{
    cursor_u32(cursor); /* which clock */
    read_times(cursor, &meta->dated_unix_ns, &meta->dated_perf_ns);
}

bool perf_meta_wants_feature(uint64_t feature)
{
    return feature == FEATURE_BUILD_ID || feature == FEATURE_OSRELEASE || feature == FEATURE_ARCH ||
           feature == FEATURE_EVENT_DESC || feature == FEATURE_DIR_FORMAT ||
           feature == FEATURE_SAMPLE_TIME || feature == FEATURE_CLOCK_DATA ||
           feature == FEATURE_CPUDESC;
}

void perf_meta_add_feature(struct perf_meta *meta, uint64_t feature, struct span section)
{
    struct cursor cursor = cursor_over(section);
    if (feature == FEATURE_BUILD_ID)
        read_build_ids(meta, section);
    else if (feature == FEATURE_OSRELEASE && !meta->kernel_release)
        meta->kernel_release = span_to_string(read_string(&cursor));
    else if (feature == FEATURE_ARCH && !meta->arch)
        meta->arch = span_to_string(read_string(&cursor));
    else if (feature == FEATURE_CPUDESC && !meta->cpu_model)
        meta->cpu_model = span_to_string(read_string(&cursor));
    else if (feature == FEATURE_EVENT_DESC)
        read_event_names(meta, &cursor);
    else if (feature == FEATURE_DIR_FORMAT)
        meta->in_several_files = true;
    else if (feature == FEATURE_SAMPLE_TIME)
        read_times(&cursor, &meta->first_sample_ns, &meta->last_sample_ns);
    else if (feature == FEATURE_CLOCK_DATA && cursor_u32(&cursor) == CLOCK_DATA_VERSION)
        read_date(meta, &cursor);
}
