#include "profile/totals.h"

#include <json.h>

static const struct {
    const char *label, *explanation, *advice;
} reasons[] = {
#define X(name, label, explanation, advice) {label, explanation, advice},
    STOP_REASONS(X)
#undef X
};

#define COUNTERS(X) \
    X(guessed) X(lost) X(throttled) X(deferred) X(frames) X(tables_built) X(tables_from_cache)

const char *stop_label(enum stop_reason reason)
{
    return reasons[reason].label;
}

const char *stop_explanation(enum stop_reason reason)
{
    return reasons[reason].explanation;
}

const char *stop_advice(enum stop_reason reason)
{
    return reasons[reason].advice;
}

enum stop_reason stop_from_label(const char *label)
{
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        if (g_str_equal(label, reasons[reason].label))
            return reason;
    return *label ? STOP_NONE : STOP_COMPLETE;
}

uint64_t totals_samples(const struct profile_totals *totals)
{
    uint64_t samples = 0;
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        samples += totals->stops[reason];
    return samples;
}

double totals_complete_share(const struct profile_totals *totals)
{
    uint64_t walked = totals_samples(totals) - totals->stops[STOP_KERNEL_ONLY];
    return walked ? (double)totals->stops[STOP_COMPLETE] / (double)walked : 1;
}

void totals_add(struct profile_totals *totals, const struct profile_totals *more)
{
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        totals->stops[reason] += more->stops[reason];
#define X(name) totals->name += more->name;
    COUNTERS(X)
#undef X
    totals->table_bytes = MAX(totals->table_bytes, more->table_bytes);
}

static bool is_shortfall(enum stop_reason reason)
{
    return reason != STOP_COMPLETE && reason != STOP_KERNEL_ONLY;
}

static void put(json_object *object, const char *key, uint64_t value)
{
    json_object_object_add(object, key, json_object_new_uint64(value));
}

static uint64_t get(json_object *object, const char *key)
{
    json_object *value = NULL;
    return json_object_object_get_ex(object, key, &value) ? json_object_get_uint64(value) : 0;
}

char *totals_to_json(const struct profile_totals *totals)
{
    json_object *root = json_object_new_object(), *stops = json_object_new_object();
    put(root, "samples", totals_samples(totals));
    put(root, "complete", totals->stops[STOP_COMPLETE]);
    put(root, "kernel_only", totals->stops[STOP_KERNEL_ONLY]);
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        if (is_shortfall(reason) && totals->stops[reason])
            put(stops, stop_label(reason), totals->stops[reason]);
    json_object_object_add(root, "stops", stops);
#define X(name) put(root, #name, totals->name);
    COUNTERS(X)
#undef X
    put(root, "table_bytes", totals->table_bytes);

    char *json = g_strdup(json_object_to_json_string_ext(root, JSON_C_TO_STRING_SPACED));
    json_object_put(root);
    return json;
}

bool totals_from_json(const char *json, struct profile_totals *totals)
{
    json_object *root = json_tokener_parse(json), *stops = NULL;
    bool valid = json_object_object_get_ex(root, "stops", &stops);
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        totals->stops[reason] = get(stops, stop_label(reason));
    totals->stops[STOP_COMPLETE] = get(root, "complete");
    totals->stops[STOP_KERNEL_ONLY] = get(root, "kernel_only");
#define X(name) totals->name = get(root, #name);
    COUNTERS(X)
#undef X
    totals->table_bytes = get(root, "table_bytes");
    json_object_put(root);
    return valid;
}

void totals_write_json(const struct profile_totals *totals, FILE *stream)
{
    g_autofree char *json = totals_to_json(totals);
    fprintf(stream, "%s\n", json);
}
