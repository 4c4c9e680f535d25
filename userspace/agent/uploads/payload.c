#include "agent/uploads/payload.h"

#include "agent/history/measures.h"
#include "agent/uploads/otlp.h"
#include "agent/uploads/series.h"
#include "base/gzip.h"
#include "base/times.h"
#include "profile/capture.h"
#include "profile/frame_choice.h"
#include "profile/intern.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/totals.h"

#include <inttypes.h>
#include <json.h>
#include <string.h>

/* Past this, Pyroscope drops the innermost frames, and so gives the time to a caller. */
#define PYROSCOPE_MAX_DEPTH 1000

void payload_clear(struct payload *payload)
{
    g_clear_pointer(&payload->path, g_free);
    g_clear_pointer(&payload->body, g_bytes_unref);
}

static string_id intern_joined(struct profile *profile, const char *before, string_id id,
                               const char *after)
{
    g_autofree char *joined = g_strconcat(before, profile_string(profile, id), after, NULL);
    return profile_intern(profile, joined);
}

/* Moves the mark from the location, where only unspool would see it, into the names. */
static void mark_guess(struct profile *profile, uint32_t position)
{
    struct profile_location *location = profile_location(profile, position);
    location->marks &= ~(uint32_t)LOCATION_GUESSED;
    for (uint32_t i = 0; i < location->line_count; i++) {
        struct profile_line *line = profile_line(profile, location->first_line + i);
        struct profile_function function = *profile_function(profile, line->function);
        function.name = function.system_name = intern_joined(profile, "", function.name, "_[?]");
        line->function = profile_add_function(profile, &function);
    }
}

/* A line cannot be marked there, and a mark in the name would make two functions of one. */
static void drop_guessed_lines(struct profile *profile, uint32_t position)
{
    struct profile_location *location = profile_location(profile, position);
    location->marks &= ~(uint32_t)LOCATION_LINE_GUESSED;
    for (uint32_t i = 0; i < location->line_count; i++)
        profile_line(profile, location->first_line + i)->line = 0;
}

static uint32_t stack_under_reason(struct profile *profile, uint32_t stack, string_id reason,
                                   uint32_t max_depth)
{
    g_autofree char *name = g_strconcat("[", profile_string(profile, reason), "]", NULL);
    uint32_t depth = MIN(profile_stack(profile, stack)->depth, max_depth - 1);
    g_autofree uint32_t *frames = g_new(uint32_t, depth + 1);
    for (uint32_t i = 0; i < depth; i++)
        frames[i] = profile_frames(profile, stack)[i];
    frames[depth] = profile_add_marker(profile, "[unspool]", name);
    return profile_add_stack(profile, frames, depth + 1);
}

static const char *workload_of(const struct profile *profile, const struct profile_sample *sample)
{
    return labels_text(profile, sample->labels, LABEL_WORKLOAD);
}

static int compare_series(const void *a, const void *b, void *profile)
{
    const struct profile_sample *left = a, *right = b;
    if (measure_of(left) != measure_of(right))
        return (int)measure_of(left) - (int)measure_of(right);
    return strcmp(workload_of(profile, left), workload_of(profile, right))
               ?: (left->labels > right->labels) - (left->labels < right->labels);
}

/* Without its pod's name, a sample loses the other labels that are new with each pod. */
static uint64_t keys_to_drop(const struct profile *profile, uint32_t set, uint64_t dropped)
{
    if (dropped & LABEL_BIT(LABEL_PROCESS))
        dropped |= LABEL_BIT(LABEL_EXECUTABLE);
    bool loses_pod = dropped & LABEL_BIT(LABEL_POD) && *labels_text(profile, set, LABEL_POD);
    return loses_pod ? dropped | LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_UNIT) : dropped;
}

/* Pyroscope reads its labels from the samples, so there they get its names. */
static void keep_store_labels(struct profile *profile, struct profile_sample *sample,
                              const struct payload_request *request)
{
    enum store_kind kind = request->kind;
    uint64_t dropped = keys_to_drop(profile, sample->labels, request->dropped_labels);
    struct label kept[LABEL_KEY_COUNT];
    uint32_t count = 0;
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++) {
        const char *name =
            kind == STORE_OTLP ? label_info(key)->otlp_name : label_info(key)->series_name;
        if (!name || dropped & LABEL_BIT(key) || g_tree_lookup(request->labels, name))
            continue;
        struct label_span values = labels_find(profile, sample->labels, key);
        if (!values.count)
            continue;
        kept[count] = *values.at;
        kept[count++].key = kind == STORE_PYROSCOPE ? profile_intern(profile, name) : key;
    }
    /* Only OTLP has a place for a trace that is no part of its series. */
    uint32_t trace =
        kind == STORE_OTLP && !(dropped & LABEL_BIT(LABEL_TRACE_ID)) ? sample->trace : 0;
    labels_assign(profile, sample, kept, count);
    sample->trace = trace;
}

static bool prepare_sample(struct profile *interval, struct profile_sample *sample, void *context)
{
    const struct payload_request *request = context;
    uint32_t max_depth = request->kind == STORE_PYROSCOPE ? PYROSCOPE_MAX_DEPTH : UINT32_MAX;
    const char *stop = labels_stop(interval, sample->labels);
    if (stop_from_label(stop) == STOP_KERNEL_ONLY)
        stop = "";
    if (profile_stack(interval, sample->stack)->depth + (*stop != '\0') > max_depth)
        stop = stop_label(STOP_TOO_DEEP);
    if (*stop)
        sample->stack =
            stack_under_reason(interval, sample->stack, profile_intern(interval, stop), max_depth);
    keep_store_labels(interval, sample, request);
    return true;
}

void payload_prepare(struct profile *interval, const struct payload_request *request)
{
    profile_keep_frames(interval, FRAMES_MIXED);
    for (uint32_t i = 0; i < interval->locations->len; i++) {
        if (profile_location(interval, i)->marks & LOCATION_GUESSED)
            mark_guess(interval, i);
        if (profile_location(interval, i)->marks & LOCATION_LINE_GUESSED)
            drop_guessed_lines(interval, i);
    }
    profile_edit_samples(interval, prepare_sample, (void *)request);
    g_array_sort_with_data(interval->samples, compare_series, interval);
}

static struct profile *slice(const struct profile *profile, uint32_t first, uint32_t count)
{
    g_autofree uint32_t *positions = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        positions[i] = first + i;
    struct profile *part = profile_new();
    profile_merge_samples(part, profile, positions, count, NULL);
    return part;
}

/*
 * Waits have no fixed period, so only their time is sent, with a period that cannot scale it. The
 * type is spelt as OpenTelemetry's profiler has it.
 */
static struct profile *slice_of_one_measure(const struct profile *prepared, uint32_t first,
                                            uint32_t count)
{
    enum measure measure = measure_of(profile_sample(prepared, first));
    struct profile *part = slice(prepared, first, count);
    measures_keep(part, measure);
    if (measure == MEASURE_OFF_CPU) {
        measures_drop_counts(part, "off_cpu");
        part->period = 1;
    }
    return part;
}

static void append_bytes(const void *bytes, size_t size, void *array)
{
    g_byte_array_append(array, bytes, (guint)size);
}

/* Takes @plain, and adds its size to the payload's. */
static GBytes *compress(GBytes *plain, struct payload *payload)
{
    size_t size;
    g_autofree uint8_t *in = g_bytes_unref_to_data(plain, &size);
    GByteArray *out = g_byte_array_new();
    FILE *stream = gzip_open(append_bytes, out);
    fwrite(in, 1, size, stream);
    fclose(stream);
    payload->plain_bytes += size;
    return g_byte_array_free_to_bytes(out);
}

/* Pyroscope takes one service in a request. "" leaves it to the host's labels or the default. */
static const char *pyroscope_service(const struct profile *profile, uint32_t sample, GTree *labels)
{
    return g_tree_lookup(labels, "service_name")
               ? ""
               : workload_of(profile, profile_sample(profile, sample));
}

static void encode_pyroscope(const struct profile *part, GTree *labels, struct payload *payload)
{
    g_autoptr(GString) name = g_string_new("unspool{");
    g_autofree char *service = g_strdup(pyroscope_service(part, 0, labels));
    if (*service)
        g_string_append_printf(name, "service_name=%s,", g_strdelimit(service, ",{}", '_'));
    for (GTreeNode *node = g_tree_node_first(labels); node; node = g_tree_node_next(node))
        g_string_append_printf(name, "%s=%s%c", (char *)g_tree_node_key(node),
                               (char *)g_tree_node_value(node), g_tree_node_next(node) ? ',' : '}');
    g_autofree char *escaped = g_uri_escape_string(name->str, NULL, false);
    int64_t second_ns = SECOND_MS * MILLISECOND_NS;
    payload->path = g_strdup_printf(
        "/ingest?name=%s&format=pprof&spyName=unspool&from=%" PRId64 "&until=%" PRId64, escaped,
        part->start_ns / second_ns, (part->start_ns + part->duration_ns - 1) / second_ns + 1);
    payload->content_type = "application/octet-stream";
    payload->body = compress(capture_encode(part, false), payload);
}

static json_object *object_of(const char *key, json_object *value)
{
    json_object *object = json_object_new_object();
    json_object_object_add(object, key, value);
    return object;
}

static gboolean add_parca_label(void *name, void *value, void *list)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    if (*valid) {
        json_object *label = object_of("name", json_object_new_string(name));
        json_object_object_add(label, "value", json_object_new_string(valid));
        json_object_array_add(list, label);
    }
    return false;
}

static json_object *parca_series(const struct profile *group, GTree *labels,
                                 struct payload *payload)
{
    struct label_span own = labels_in(group, profile_sample(group, 0)->labels);
    json_object *list = json_object_new_array();
    add_parca_label("__name__", series_has_counts(group) ? "process_cpu" : "off_cpu", list);
    for (uint32_t i = 0; i < own.count; i++) {
        g_autofree char *value = labels_spell(group, (struct label_span){&own.at[i], 1});
        add_parca_label((char *)label_info(own.at[i].key)->series_name, value, list);
    }
    g_tree_foreach(labels, add_parca_label, list);
    /* Left on the samples too, they would come back a second time as `exported_process`. */
    for (uint32_t i = 0; i < group->samples->len; i++)
        profile_sample(group, i)->labels = 0;

    g_autoptr(GBytes) pprof = compress(capture_encode(group, false), payload);
    g_autofree char *text = g_base64_encode(g_bytes_get_data(pprof, NULL), g_bytes_get_size(pprof));
    json_object *samples = json_object_new_array();
    json_object_array_add(samples, object_of("rawProfile", json_object_new_string(text)));
    json_object *series = object_of("labels", object_of("labels", list));
    json_object_object_add(series, "samples", samples);
    return series;
}

/* Parca does not store a sample's own labels, so each set of them makes a series. */
static void encode_parca(const struct profile *part, GTree *labels, struct payload *payload)
{
    json_object *series = json_object_new_array();
    for (uint32_t first = 0, count; first < part->samples->len; first += count) {
        count = series_length(part, first);
        autoptr(profile) group = slice(part, first, count);
        json_object_array_add(series, parca_series(group, labels, payload));
    }
    json_object *request = object_of("series", series);
    json_object_object_add(request, "normalized", json_object_new_boolean(true));
    size_t size;
    const char *text =
        json_object_to_json_string_length(request, JSON_C_TO_STRING_NOSLASHESCAPE, &size);
    payload->path = g_strdup("/api/profiles/writeraw");
    payload->content_type = "application/json";
    payload->body = g_bytes_new(text, size);
    payload->plain_bytes = MAX(payload->plain_bytes, size);
    json_object_put(request);
}

static struct payload encode(const struct profile *prepared, const struct payload_request *request,
                             uint32_t count)
{
    struct payload payload = {.sample_count = count};
    autoptr(profile) part = slice_of_one_measure(prepared, request->first_sample, count);
    if (request->kind == STORE_PARCA) {
        encode_parca(part, request->labels, &payload);
        return payload;
    }
    /* Pyroscope takes two profiles of one series in one millisecond for copies, and drops one. */
    part->start_ns += request->earlier_parts * MILLISECOND_NS;
    if (request->kind == STORE_PYROSCOPE) {
        encode_pyroscope(part, request->labels, &payload);
        return payload;
    }
    payload.path = g_strdup("/v1development/profiles");
    payload.content_type = "application/x-protobuf";
    payload.content_encoding = "gzip";
    payload.body = compress(otlp_encode(part, request->labels), &payload);
    return payload;
}

static bool can_share_request(const struct profile *prepared, const struct payload_request *request,
                              uint32_t sample)
{
    uint32_t first = request->first_sample;
    return sample < prepared->samples->len &&
           measure_of(profile_sample(prepared, sample)) ==
               measure_of(profile_sample(prepared, first)) &&
           (request->kind != STORE_PYROSCOPE ||
            g_str_equal(pyroscope_service(prepared, sample, request->labels),
                        pyroscope_service(prepared, first, request->labels)));
}

/* Most frames take two bytes and bring a share of the names, so more than these seldom fit. */
static uint32_t count_worth_trying(const struct profile *prepared,
                                   const struct payload_request *request)
{
    uint32_t count = 0;
    for (uint64_t frames = 0; count < request->max_samples && frames * 4 < request->max_bytes;
         count++) {
        uint32_t sample = request->first_sample + count;
        if (!can_share_request(prepared, request, sample))
            break;
        frames += profile_stack(prepared, profile_sample(prepared, sample)->stack)->depth;
    }
    return count;
}

struct payload payload_encode(const struct profile *prepared, const struct payload_request *request)
{
    uint32_t count = count_worth_trying(prepared, request);
    for (;;) {
        struct payload payload = encode(prepared, request, count);
        payload.ends_run = !can_share_request(prepared, request, request->first_sample + count);
        if (payload.plain_bytes <= request->max_bytes || count == 1)
            return payload;
        /* Samples share their names, so the size falls more slowly than the count. */
        count = MAX(1, (uint32_t)(count * request->max_bytes / payload.plain_bytes * 3 / 4));
        payload_clear(&payload);
    }
}
