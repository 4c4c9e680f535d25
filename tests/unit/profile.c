#include "profile/capture.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/totals.h"
#include "report/costs.h"
#include "report/display_names.h"
#include "report/view_builder.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <string.h>

#define SECOND_NS INT64_C(1000000000)
#define MAX_COLUMNS 5

static string_id numbered(struct profile *profile, const char *prefix, int number)
{
    g_autofree char *text = g_strdup_printf("%s%d", prefix, number);
    return profile_intern(profile, text);
}

static struct profile *new_cpu_profile(int64_t period)
{
    struct profile *profile = profile_new();
    profile->type = profile_intern(profile, "cpu");
    profile->unit = profile_intern(profile, "nanoseconds");
    profile->period = period;
    return profile;
}

static uint32_t random_location(struct profile *profile, GRand *random)
{
    uint32_t mapping = (uint32_t)g_rand_int_range(random, CODE_NATIVE, CODE_JIT + 1);
    int address = mapping == CODE_JIT ? 0 : g_rand_int_range(random, 0x1000, 0x1010);
    uint32_t location =
        profile_add_location(profile, mapping, (uint64_t)address, g_rand_int(random) % 4);
    struct profile_line lines[3];
    for (int i = 0; i < address % 4; i++) {
        struct profile_function function = {numbered(profile, "name", address + i),
                                            i ? numbered(profile, "_Z", i) : 0,
                                            numbered(profile, "file", i), (uint32_t)address};
        lines[i] = (struct profile_line){profile_add_function(profile, &function), (uint32_t)i};
    }
    profile_set_lines(profile, location, lines, (uint32_t)address % 4);
    return location;
}

static struct label random_label(struct profile *profile, GRand *random)
{
    string_id key = g_rand_boolean(random)
                        ? g_rand_int(random) % LABEL_KEY_COUNT
                        : numbered(profile, "key", g_rand_int_range(random, 0, 3));
    string_id text = g_rand_boolean(random) ? numbered(profile, "text", g_rand_boolean(random)) : 0;
    static const int64_t numbers[] = {0, 1, -1, INT64_MAX, INT64_MIN};
    return g_rand_boolean(random)
               ? label_of_text(key, text)
               : label_of_number(key, numbers[g_rand_int(random) % G_N_ELEMENTS(numbers)], text);
}

/* Any of them may be the weight, the count, both or neither. */
static void set_random_columns(struct profile *profile, GRand *random)
{
    struct profile_column columns[MAX_COLUMNS];
    int count = g_rand_int_range(random, 1, MAX_COLUMNS + 1);
    for (int i = 0; i < MAX_COLUMNS; i++)
        columns[i] =
            (struct profile_column){numbered(profile, "type", i), numbered(profile, "u", i)};
    columns[g_rand_int_range(random, 0, MAX_COLUMNS)].type = profile_intern(profile, "samples");
    profile_set_columns(profile, columns, count, g_rand_int_range(random, 0, count));
}

/* Uses every field that a profile has. */
static struct profile *random_profile(guint32 seed, bool timeline)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct profile *profile = new_cpu_profile(1003009);
    set_random_columns(profile, random);
    profile->start_ns = 1800000000 * SECOND_NS;
    profile->duration_ns = SECOND_NS;
    for (uint64_t *counter = (uint64_t *)&profile->totals;
         counter < (uint64_t *)(&profile->totals + 1); counter++)
        *counter = g_rand_int(random);
    for (int kind = CODE_NATIVE; kind <= CODE_JIT; kind++)
        profile_add_mapping(profile, &(struct profile_mapping){numbered(profile, "/lib", kind),
                                                               numbered(profile, "ab", kind), kind,
                                                               0x1000, 0x2000, 0x400, NULL});

    for (int i = 0; i < 300; i++) {
        uint32_t frames[4], depth = g_rand_int(random) % 5;
        for (uint32_t j = 0; j < depth; j++)
            frames[j] = random_location(profile, random);
        struct profile_sample sample = {.stack = profile_add_stack(profile, frames, depth),
                                        .time_ns = timeline ? profile->start_ns + i : 0};
        struct label labels[8];
        uint32_t count = g_rand_int(random) % G_N_ELEMENTS(labels);
        for (uint32_t j = 0; j < count; j++)
            labels[j] = random_label(profile, random);
        labels_assign(profile, &sample, labels, count);
        int64_t values[MAX_COLUMNS];
        for (uint32_t j = 0; j < MAX_COLUMNS; j++)
            values[j] = 1 + ((int64_t)g_rand_int(random) << 8);
        profile_add_values(profile, &sample, values);
    }
    return profile;
}

#define TEXT(id) profile_string(profile, id)

static void spell_location(GString *text, const struct profile *profile, uint32_t position)
{
    const struct profile_location *location = profile_location(profile, position);
    const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
    g_string_append_printf(text, " [%s %s %d %" PRIx64 "-%" PRIx64 "@%" PRIx64 " %" PRIx64 " %u]",
                           TEXT(mapping->path), TEXT(mapping->build_id), mapping->kind,
                           mapping->elf_vaddr_start, mapping->elf_vaddr_end, mapping->file_offset,
                           location->address, location->marks);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = profile_line(profile, location->first_line + i);
        const struct profile_function *function = profile_function(profile, line->function);
        g_string_append_printf(text, " %s/%s/%s:%u", TEXT(function->name),
                               TEXT(function->system_name), TEXT(function->file), line->line);
    }
}

/* In the order of the keys' names, since their positions differ between profiles. */
static void spell_labels(GString *text, const struct profile *profile, const GArray *keys,
                         const struct profile_sample *sample)
{
    for (guint i = 0; i < keys->len; i++) {
        string_id key = g_array_index(keys, string_id, i);
        struct label_span values = labels_find(profile, labels_set_of(sample, key), key);
        for (uint32_t j = 0; j < values.count; j++)
            g_string_append_printf(text, " %s=%d:%" PRId64 ":%s", TEXT(key), values.at[j].is_number,
                                   values.at[j].number, TEXT(values.at[j].text));
    }
}

/* All that a profile means, without the positions that it happens to use. */
static char *spell(const struct profile *profile)
{
    GString *text = g_string_new(NULL);
    g_autoptr(GArray) keys = labels_keys(profile);
    g_string_printf(text, "%s %s %" PRId64 " %" PRId64 " %" PRId64, TEXT(profile->type),
                    TEXT(profile->unit), profile->period, profile->start_ns, profile->duration_ns);
    for (uint32_t i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        g_string_append_printf(text, "\n%" PRId64 " %" PRId64 " %" PRId64, sample->count,
                               sample->weight, sample->time_ns);
        int64_t values[MAX_COLUMNS];
        profile_get_values(profile, sample, values);
        for (uint32_t j = 0; j < profile->column_count; j++)
            g_string_append_printf(text, " %s/%s=%" PRId64, TEXT(profile_column(profile, j).type),
                                   TEXT(profile_column(profile, j).unit), values[j]);
        spell_labels(text, profile, keys, sample);
        for (uint32_t j = 0; j < profile_stack(profile, sample->stack)->depth; j++)
            spell_location(text, profile, profile_frames(profile, sample->stack)[j]);
    }
    return g_string_free(text, false);
}

static void assert_same(const struct profile *actual, const struct profile *expected)
{
    g_autofree char *actual_text = spell(actual);
    g_autofree char *expected_text = spell(expected);
    cr_assert_str_eq(actual_text, expected_text);
    cr_assert_arr_eq(&actual->totals, &expected->totals, sizeof(actual->totals));
}

static struct profile *through_capture(const struct profile *profile, bool gzip)
{
    g_autoptr(GBytes) bytes = capture_encode(profile, gzip);
    g_autoptr(GError) error = NULL;
    struct profile *read =
        capture_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL, &error);
    cr_assert_not_null(read, "%s", error ? error->message : "");
    return read;
}

Test(profile, everything_survives_a_capture_and_a_copy)
{
    for (guint32 seed = 0; seed < 40; seed++) {
        autoptr(profile) original = random_profile(seed, seed & 1);
        autoptr(profile) read = through_capture(original, seed & 2);
        assert_same(read, original);
        autoptr(profile) copy = profile_new();
        cr_assert(profile_merge(copy, original, NULL, NULL));
        assert_same(copy, original);
    }
}

Test(profile, merging_many_adds_up_without_growing)
{
    autoptr(profile) one = random_profile(1, false);
    autoptr(profile) sum = profile_new();
    for (int i = 0; i < 50; i++) {
        cr_assert(profile_merge(sum, one, NULL, NULL));
        one->start_ns += SECOND_NS;
    }
    cr_assert_eq(sum->samples->len, one->samples->len);
    cr_assert_eq(sum->locations->len, one->locations->len);
    cr_assert_eq(sum->mappings->len, one->mappings->len);
    cr_assert_leq(sum->lines->len, one->lines->len);
    cr_assert_eq(profile_sample(sum, 9)->weight, 50 * profile_sample(one, 9)->weight);
    cr_assert_eq(totals_samples(&sum->totals), 50 * totals_samples(&one->totals));
    cr_assert_eq(sum->totals.table_bytes, one->totals.table_bytes);
    cr_assert_eq(sum->duration_ns, 50 * SECOND_NS);
    cr_assert_eq(sum->period, one->period);
}

/* Adds samples of generated code, where every function is at one address. Names are leaf first. */
static void add(struct profile *profile, const char *process, enum stop_reason stop,
                const char *names, int64_t count)
{
    uint32_t mapping = profile_share_mapping(profile, &(struct profile_mapping){.kind = CODE_JIT});
    g_auto(GStrv) split = g_strsplit(names, " ", -1);
    uint32_t frames[8], depth = 0;
    for (; split[depth]; depth++) {
        struct profile_function function = {.name = profile_intern(profile, split[depth])};
        struct profile_line line = {profile_add_function(profile, &function), 0};
        frames[depth] =
            profile_add_named_location(profile, mapping, 0x7f1234567890, false, &line, 1);
    }
    struct label labels[] = {
        label_of_text(LABEL_PROCESS, profile_intern(profile, process)),
        label_of_text(LABEL_STOP, stop ? profile_intern(profile, stop_label(stop)) : 0)};
    struct profile_sample sample = {.stack = profile_add_stack(profile, frames, depth),
                                    .count = count,
                                    .weight = count * profile->period};
    labels_assign(profile, &sample, labels, G_N_ELEMENTS(labels));
    profile_add_sample(profile, &sample);
    profile->totals.stops[stop] += (uint64_t)count;
}

Test(profile, different_rates_merge_by_weight)
{
    autoptr(profile) fast = new_cpu_profile(1000);
    autoptr(profile) slow = new_cpu_profile(10000);
    add(fast, "app", STOP_COMPLETE, "work main", 10);
    add(slow, "app", STOP_COMPLETE, "other main", 1);
    add(slow, "app", STOP_COMPLETE, "work main", 2);
    autoptr(profile) sum = profile_new();
    cr_assert(profile_merge(sum, fast, NULL, NULL) && profile_merge(sum, slow, NULL, NULL));
    cr_assert_eq(sum->samples->len, 2);
    cr_assert_eq(profile_sample(sum, 0)->count, 12);
    cr_assert_eq(profile_sample(sum, 0)->weight, 30000);
    cr_assert_eq(sum->period, 0);

    slow->type = profile_intern(slow, "wall");
    cr_assert_not(profile_merge(sum, slow, NULL, NULL));
    cr_assert_eq(totals_samples(&sum->totals), 13);
}

Test(profile, a_filtered_merge_counts_its_totals_again_and_takes_no_other_names)
{
    autoptr(profile) whole = new_cpu_profile(1000);
    add(whole, "a-very-long-nam", STOP_COMPLETE, "work main", 5);
    add(whole, "a-very-long-nam", STOP_NO_CFI, "work", 2);
    add(whole, "private", STOP_COMPLETE, "private", 100);
    whole->totals.lost = 3;
    autoptr(profile) part = profile_new();
    cr_assert(
        profile_merge(part, whole, &(struct profile_filter){.process = "a-very-long-name"}, NULL));

    g_autofree char *json = totals_to_json(&part->totals);
    cr_assert(
        strstr(json,
               "\"samples\": 7, \"complete\": 5, \"kernel_only\": 0, \"stops\": { \"no-cfi\": 2 }"),
        "%s", json);
    cr_assert_eq(part->totals.lost, 3);
    g_autoptr(GBytes) bytes = capture_encode(part, false);
    cr_assert_null(memmem(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), "private", 7));
}

Test(profile, a_capture_holds_no_address_of_generated_code)
{
    autoptr(profile) profile = new_cpu_profile(1000);
    add(profile, "node", STOP_COMPLETE, "inner outer", 1);
    autoptr(profile) read = through_capture(profile, true);
    cr_assert_eq(read->locations->len, 2);
    cr_assert_eq(profile_location(read, 0)->address | profile_location(read, 1)->address, 0);
}

Test(profile, callers_count_each_stack_once)
{
    autoptr(profile) profile = new_cpu_profile(1);
    add(profile, "app", STOP_COMPLETE, "walk walk walk main", 5);
    add(profile, "app", STOP_COMPLETE, "walk main", 2);
    autoptr(view) view = view_of(profile, NULL);
    g_autoptr(GArray) costs = costs_of_functions(view, ORDER_SELF);
    g_autoptr(GArray) array =
        costs_of_callers(view, g_array_index(costs, struct function_cost, 0).function);
    const struct function_cost *callers = (const struct function_cost *)array->data;
    cr_assert_eq(array->len, 2);
    cr_assert_str_eq(callers[0].name, "main");
    cr_assert_eq(callers[0].total.weight[BEFORE], 7);
    cr_assert_eq(callers[1].total.weight[BEFORE], 5);
}

Test(profile, shortened_names_keep_what_tells_functions_apart)
{
    static const char *const cases[][2] = {
        {"std::map<int, std::pair<a, b> >::at(int const&) const", "std::map<…>::at(…) const"},
        {"(anonymous namespace)::run(void (*)(int))", "(anonymous namespace)::run(…)"},
        {"a::operator<(a const&)", "a::operator<(…)"},
        {"a::operator<<(char const*)", "a::operator<<(…)"},
        {"a::operator()(long, long)", "a::operator()(…)"},
        {"json.(*encodeState).marshal", "json.(*encodeState).marshal"},
        {"<Vec<fn() -> u8> as Drop>::drop", "<Vec<…> as Drop>::drop"},
        {"a::B<int, long> (anonymous namespace)::f<long, int>(int, int)",
         "(anonymous namespace)::f<…>(…)"},
        {"void a::operator new<a::Tag>(unsigned long)", "a::operator new<…>(…)"},
        {"unclosed<f(int", "unclosed<f(int"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *shortened = name_shortened(cases[i][0]);
        cr_expect_str_eq(shortened, cases[i][1]);
    }
}
