#include "profile/thinning.h"

#include "profile/intern.h"
#include "profile/labels.h"
#include "profile/merge.h"

void thinning_clear(struct thinning *thinning)
{
    g_clear_pointer(&thinning->dropped, g_hash_table_unref);
}

static void drop_key(void *name, G_GNUC_UNUSED void *value, void *context)
{
    struct thinning *thinning = context;
    thinning->dropped =
        thinning->dropped ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(thinning->dropped, g_strdup(name));
}

void thinning_join(struct thinning *into, const struct thinning *from)
{
    if (from->dropped)
        g_hash_table_foreach(from->dropped, drop_key, into);
}

static void find_crowded_keys(struct thinning *thinning, const struct profile *sum)
{
    g_autofree uint32_t *counts = labels_count_values(sum);
    for (string_id key = 0; key < profile_string_count(sum); key++)
        if (counts[key] > THINNING_MAX_VALUES && (key >= LABEL_KEY_COUNT || label_is_of_trace(key)))
            drop_key((char *)profile_string(sum, key), NULL, thinning);
}

static bool thin_sample(struct profile *sum, struct profile_sample *sample, void *dropped)
{
    g_autoptr(GArray) kept = array_of(struct label);
    const struct label_span sets[] = {labels_in(sum, sample->trace),
                                      labels_in(sum, sample->labels)};
    for (size_t set = 0; set < G_N_ELEMENTS(sets); set++)
        for (const struct label *at = sets[set].at; at < sets[set].at + sets[set].count; at++)
            if (!g_hash_table_contains(dropped, profile_string(sum, at->key)))
                g_array_append_vals(kept, at, 1);
    labels_assign(sum, sample, (struct label *)kept->data, kept->len);
    return true;
}

void thinning_finish(struct thinning *thinning, struct profile **sum)
{
    if ((*sum)->label_sets->len > THINNING_MAX_VALUES)
        find_crowded_keys(thinning, *sum);
    if (thinning->dropped) {
        autoptr(profile) full = g_steal_pointer(sum);
        profile_edit_samples(full, thin_sample, thinning->dropped);
        *sum = profile_new();
        profile_merge(*sum, full, NULL, NULL);
    }
    thinning->sets_checked = (*sum)->label_sets->len;
}

void thinning_check(struct thinning *thinning, struct profile **sum)
{
    if ((*sum)->label_sets->len > 2 * (uint64_t)thinning->sets_checked + THINNING_MAX_VALUES)
        thinning_finish(thinning, sum);
}
