#include "report/label_list.h"

#include "base/output.h"
#include "profile/intern.h"
#include "profile/labels.h"
#include "report/display_names.h"

/* For each string of the profile, how many distinct values it is the key of. */
static uint32_t *count_values(const struct profile *profile)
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

bool label_list_write(const struct profile *profile, const char *path, GError **error)
{
    autoptr(output) output = output_open(path, 0600, error);
    if (!output)
        return false;
    g_autoptr(GArray) keys = labels_keys(profile);
    g_autofree uint32_t *counts = count_values(profile);
    fputs("  Values  Key\n", output_stream(output));
    for (guint i = 0; i < keys->len; i++) {
        string_id key = g_array_index(keys, string_id, i);
        g_autofree char *name = name_printable(profile_string(profile, key));
        const char *help = profile->has_foreign_labels ? NULL : label_info(key)->help;
        if (help)
            fprintf(output_stream(output), "%8u  %-15s %s\n", counts[key], name, help);
        else
            fprintf(output_stream(output), "%8u  %s\n", counts[key], name);
    }
    return output_commit(output, error);
}
