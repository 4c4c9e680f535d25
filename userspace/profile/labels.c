#include "profile/labels.h"

#include "profile/intern.h"

#include <inttypes.h>
#include <string.h>

#define WORDS_PER_LABEL (uint32_t)(sizeof(struct label) / sizeof(uint32_t))

_Static_assert(sizeof(struct label) == 16, "a label has no padding");

/* By insertion, which is stable, and does the least for labels that come in order. */
static uint32_t sort_and_drop_empty(struct label *labels, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct label label = labels[i];
        if (!label.key || (!label.text && !label.number))
            continue;
        uint32_t at = kept++;
        for (; at && labels[at - 1].key > label.key; at--)
            labels[at] = labels[at - 1];
        labels[at] = label;
    }
    return kept;
}

static uint32_t add_set(struct profile *profile, const struct label *labels, uint32_t count)
{
    return count ? profile_add_label_words(profile, labels, count * WORDS_PER_LABEL) : 0;
}

void labels_assign(struct profile *profile, struct profile_sample *sample, struct label *labels,
                   uint32_t count)
{
    count = sort_and_drop_empty(labels, count);
    uint32_t of_trace = 0;
    while (of_trace < count && label_is_of_trace(labels[of_trace].key))
        of_trace++;
    sample->trace = add_set(profile, labels, of_trace);
    sample->labels = count ? add_set(profile, labels + of_trace, count - of_trace) : 0;
}

struct label_span labels_in(const struct profile *profile, uint32_t set)
{
    struct word_run run = g_array_index(profile->label_sets, struct word_run, set);
    if (!run.length)
        return (struct label_span){0};
    return (struct label_span){(const void *)PROFILE_AT(profile, label_words, uint32_t, run.first),
                               run.length / WORDS_PER_LABEL};
}

struct label_span labels_find(const struct profile *profile, uint32_t set, string_id key)
{
    struct label_span rest = labels_in(profile, set);
    for (; rest.count && rest.at->key < key; rest.count--)
        rest.at++;
    uint32_t count = 0;
    while (count < rest.count && rest.at[count].key == key)
        count++;
    return (struct label_span){rest.at, count};
}

const char *labels_text(const struct profile *profile, uint32_t set, string_id key)
{
    struct label_span values = labels_find(profile, set, key);
    return values.count && !values.at->is_number ? profile_string(profile, values.at->text) : "";
}

int64_t labels_number(const struct profile *profile, uint32_t set, string_id key)
{
    struct label_span values = labels_find(profile, set, key);
    return values.count ? values.at->number : 0;
}

const char *labels_stop(const struct profile *profile, uint32_t set)
{
    return profile->has_foreign_labels ? "" : labels_text(profile, set, LABEL_STOP);
}

bool labels_are_of_wait(const struct profile *profile, uint32_t set)
{
    const char *state = labels_text(profile, set, LABEL_STATE);
    return *state && !g_str_equal(state, "running");
}

char *labels_spell(const struct profile *profile, struct label_span values)
{
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < values.count; i++) {
        const struct label *label = &values.at[i];
        if (i)
            g_string_append_c(text, ',');
        if (label->is_number)
            g_string_append_printf(text, "%" PRId64 "%s", label->number, label->text ? " " : "");
        g_string_append(text, profile_string(profile, label->text));
    }
    return g_string_free(text, false);
}

static bool is_value(const struct profile *profile, const struct label *label, const char *typed)
{
    const char *text = profile_string(profile, label->text);
    if (!label->is_number)
        return g_str_equal(typed, text);
    char digits[sizeof("-9223372036854775808")];
    int length = g_snprintf(digits, sizeof(digits), "%" PRId64, label->number);
    return g_str_has_prefix(typed, digits) &&
           (!typed[length] || (typed[length] == ' ' && g_str_equal(typed + length + 1, text)));
}

bool labels_include(const struct profile *profile, struct label_span values, const char *typed)
{
    for (uint32_t i = 0; i < values.count; i++)
        if (is_value(profile, &values.at[i], typed))
            return true;
    return false;
}

static int known_first(const void *left, const void *right, void *profile)
{
    string_id a = *(const string_id *)left, b = *(const string_id *)right;
    if (a < LABEL_KEY_COUNT || b < LABEL_KEY_COUNT)
        return (a > b) - (a < b);
    return strcmp(profile_string(profile, a), profile_string(profile, b));
}

GArray *labels_keys(const struct profile *profile)
{
    GArray *keys = array_of(string_id);
    g_autofree bool *seen = g_new0(bool, profile_string_count(profile));
    for (uint32_t set = 0; set < profile->label_sets->len; set++) {
        struct label_span labels = labels_in(profile, set);
        for (uint32_t i = 0; i < labels.count; i++) {
            string_id key = labels.at[i].key;
            if (!seen[key])
                g_array_append_val(keys, key);
            seen[key] = true;
        }
    }
    g_array_sort_with_data(keys, known_first, (void *)profile);
    return keys;
}

uint32_t *labels_count_values(const struct profile *profile)
{
    uint32_t *counts = g_new0(uint32_t, profile_string_count(profile));
    g_autoptr(GArray) distinct = array_of(struct label);
    struct intern_index index = {0};
    for (uint32_t set = 0; set < profile->label_sets->len; set++) {
        struct label_span labels = labels_in(profile, set);
        for (uint32_t i = 0; i < labels.count; i++) {
            uint32_t next = distinct->len;
            if (intern_row(&index, distinct, &labels.at[i], sizeof(struct label)) == next)
                counts[labels.at[i].key]++;
        }
    }
    intern_index_clear(&index);
    return counts;
}

struct relabelling {
    struct label label;
    uint32_t *sets; /* what each set became, or 0 until it is needed */
};

static bool relabel(struct profile *profile, struct profile_sample *sample, void *context)
{
    struct relabelling *job = context;
    uint32_t *known = &job->sets[sample->labels];
    if (!*known) {
        struct label_span old = labels_in(profile, sample->labels);
        g_autofree struct label *labels = g_new(struct label, old.count + 1);
        uint32_t count = 0;
        for (uint32_t i = 0; i < old.count; i++)
            if (old.at[i].key != job->label.key)
                labels[count++] = old.at[i];
        labels[count++] = job->label;
        struct profile_sample holder;
        labels_assign(profile, &holder, labels, count);
        *known = holder.labels;
    }
    sample->labels = *known;
    return true;
}

void labels_give_all(struct profile *profile, struct label label)
{
    g_autofree uint32_t *sets = g_new0(uint32_t, profile->label_sets->len);
    profile_edit_samples(profile, relabel, &(struct relabelling){label, sets});
}
