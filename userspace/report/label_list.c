#include "report/label_list.h"

#include "base/output.h"
#include "profile/labels.h"
#include "report/display_names.h"

bool label_list_write(const struct profile *profile, const char *path, GError **error)
{
    autoptr(output) output = output_open(path, 0600, error);
    if (!output)
        return false;
    g_autoptr(GArray) keys = labels_keys(profile);
    g_autofree uint32_t *counts = labels_count_values(profile);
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
