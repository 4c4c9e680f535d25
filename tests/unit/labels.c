#include "profile/labels.h"

#include "stacks/labeller.h"

#include <criterion/criterion.h>
#include <inttypes.h>

#define ROUNDS 4000

static const char *const keys[] = {"trace_id", "span_id", "process", "pid", "tenant", "a"};
static const char *const texts[] = {"", "x", "1"};

#define ONE_OF(array, random) (array)[g_rand_int(random) % G_N_ELEMENTS(array)]

/* Equal meanings must have one position, and a position one meaning. Takes @meaning. */
struct pairing {
    GHashTable *position_of, *meaning_of;
};

static void assert_paired(struct pairing *pairing, char *meaning, uint32_t position)
{
    void *key = GUINT_TO_POINTER(position + 1);
    cr_assert_eq(g_hash_table_lookup(pairing->position_of, meaning) ?: key, key, "%s", meaning);
    const char *earlier = g_hash_table_lookup(pairing->meaning_of, key) ?: meaning;
    cr_assert_str_eq(earlier, meaning);
    g_hash_table_insert(pairing->position_of, g_strdup(meaning), key);
    g_hash_table_insert(pairing->meaning_of, key, meaning);
}

/* The labels that have one of keys[@first] to keys[@end - 1], in an order of the test's own. */
static char *meaning_of(struct profile *profile, const struct label *labels, uint32_t count,
                        size_t first, size_t end)
{
    GString *text = g_string_new(NULL);
    for (size_t i = first; i < end; i++)
        for (const struct label *label = labels; label < labels + count; label++)
            if (label->key == profile_intern(profile, keys[i]) && (label->text || label->number))
                g_string_append_printf(text, "%s=%d:%" PRId64 ":%s ", keys[i], label->is_number,
                                       label->number, profile_string(profile, label->text));
    return g_string_free(text, false);
}

Test(labels, sets_are_equal_exactly_when_their_labels_are_whatever_the_trace)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    autoptr(profile) profile = profile_new();
    g_autoptr(GHashTable) positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) meanings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct pairing pairing = {positions, meanings};
    for (int round = 0; round < ROUNDS; round++) {
        struct label labels[4];
        uint32_t count = g_rand_int(random) % (G_N_ELEMENTS(labels) + 1);
        for (uint32_t i = 0; i < count; i++) {
            string_id key = profile_intern(profile, ONE_OF(keys, random));
            string_id text = profile_intern(profile, ONE_OF(texts, random));
            labels[i] = g_rand_boolean(random) ? label_of_text(key, text)
                                               : label_of_number(key, g_rand_boolean(random), text);
        }
        char *of_trace = meaning_of(profile, labels, count, 0, 2);
        char *of_rest = meaning_of(profile, labels, count, 2, G_N_ELEMENTS(keys));
        struct profile_sample sample;
        labels_assign(profile, &sample, labels, count);
        struct label_span kept = labels_in(profile, sample.labels);
        assert_paired(&pairing, of_trace, sample.trace);
        assert_paired(&pairing, of_rest, sample.labels);
        assert_paired(&pairing, meaning_of(profile, kept.at, kept.count, 0, G_N_ELEMENTS(keys)),
                      sample.labels);
    }
}

Test(labels, the_labellers_cache_never_gives_another_samples_set)
{
    /* Lengths on each side of a word's, and a text that could be taken for a number's bytes. */
    static const char *const names[] = {NULL, "", "\1", "abc", "abcd", "abcde", "abcdabcd"};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    autoptr(profile) profile = profile_new();
    struct labeller *labeller = labeller_new(profile);
    for (int round = 0; round < ROUNDS; round++) {
        struct given_label given[] = {
            {LABEL_PROCESS, .text = ONE_OF(names, random)},
            {LABEL_THREAD, .text = ONE_OF(names, random)},
            {LABEL_CGROUP, .text = g_rand_boolean(random) ? "/a.service" : NULL},
            {LABEL_PID, .number = (int64_t)g_rand_int_range(random, 0, 3) << 32 | (round & 1)},
        };
        uint32_t set = labeller_intern(labeller, given, G_N_ELEMENTS(given));
        for (size_t i = 0; i < G_N_ELEMENTS(given); i++) {
            cr_assert_str_eq(labels_text(profile, set, given[i].key), given[i].text ?: "");
            cr_assert_eq(labels_number(profile, set, given[i].key), given[i].number);
        }
        cr_assert_str_eq(labels_text(profile, set, LABEL_UNIT), given[2].text ? "a.service" : "");
    }
    labeller_free(labeller);
}
