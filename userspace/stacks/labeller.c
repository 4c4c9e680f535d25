#include "stacks/labeller.h"

#include "profile/intern.h"
#include "stacks/cgroup_labels.h"

#include <string.h>

struct labeller {
    struct profile *profile;
    struct intern_index index;
    GArray *keys, *key_words;
    GArray *sets;        /* uint32_t, for each key */
    GArray *scratch;     /* uint32_t: the key being made */
    GHashTable *cgroups; /* a path's string_id to the labels that it gives */
};

struct labeller *labeller_new(struct profile *profile)
{
    struct labeller *labeller = g_new0(struct labeller, 1);
    labeller->profile = profile;
    labeller->keys = array_of(struct word_run);
    labeller->key_words = array_of(uint32_t);
    labeller->sets = array_of(uint32_t);
    labeller->scratch = array_of(uint32_t);
    labeller->cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return labeller;
}

void labeller_free(struct labeller *labeller)
{
    intern_index_clear(&labeller->index);
    g_array_unref(labeller->keys);
    g_array_unref(labeller->key_words);
    g_array_unref(labeller->sets);
    g_array_unref(labeller->scratch);
    g_hash_table_unref(labeller->cgroups);
    g_free(labeller);
}

static const struct label *labels_of_cgroup(struct labeller *labeller, const char *path)
{
    void *key = GUINT_TO_POINTER(profile_intern(labeller->profile, path));
    struct label *labels = g_hash_table_lookup(labeller->cgroups, key);
    if (!labels) {
        labels = g_new(struct label, CGROUP_LABEL_COUNT);
        cgroup_labels_set(labeller->profile, path, labels);
        g_hash_table_insert(labeller->cgroups, key, labels);
    }
    return labels;
}

static uint32_t add_set(struct labeller *labeller, const struct given_label *given, uint32_t count)
{
    g_autofree struct label *labels = g_new(struct label, (size_t)count * CGROUP_LABEL_COUNT);
    uint32_t made = 0;
    for (; count--; given++)
        if (!given->text) {
            labels[made++] = label_of_number(given->key, given->number, 0);
        } else if (given->key == LABEL_CGROUP) {
            memcpy(labels + made, labels_of_cgroup(labeller, given->text),
                   CGROUP_LABEL_COUNT * sizeof(*labels));
            made += CGROUP_LABEL_COUNT;
        } else {
            labels[made++] =
                label_of_text(given->key, profile_intern(labeller->profile, given->text));
        }
    struct profile_sample sample;
    labels_assign(labeller->profile, &sample, labels, made);
    return sample.labels;
}

/* A word with the key and the kind, then the number, or the text and at least one zero byte. */
static uint32_t append_to_key(GArray *key, uint32_t length, const struct given_label *given)
{
    size_t size = given->text ? strlen(given->text) : sizeof(given->number);
    uint32_t end = length + 2 + (uint32_t)(size / sizeof(uint32_t));
    if (end > key->len)
        g_array_set_size(key, end);
    uint32_t *words = (uint32_t *)key->data;
    words[length] = given->key << 1 | !given->text;
    words[end - 1] = 0;
    if (given->text)
        memcpy(words + length + 1, given->text, size);
    else
        memcpy(words + length + 1, &given->number, sizeof(given->number));
    return end;
}

uint32_t labeller_intern(struct labeller *labeller, const struct given_label *given, uint32_t count)
{
    uint32_t length = 0;
    for (uint32_t i = 0; i < count; i++)
        if (given[i].text || given[i].number)
            length = append_to_key(labeller->scratch, length, &given[i]);
    if (!length)
        return 0;
    uint32_t position = intern_run(&labeller->index, labeller->keys, labeller->key_words,
                                   (const uint32_t *)labeller->scratch->data, length);
    if (position == labeller->sets->len) {
        uint32_t set = add_set(labeller, given, count);
        g_array_append_val(labeller->sets, set);
    }
    return g_array_index(labeller->sets, uint32_t, position);
}
