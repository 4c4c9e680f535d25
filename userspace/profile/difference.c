#include "profile/difference.h"

#include "profile/intern.h"

bool profile_is_difference(const struct profile *profile)
{
    for (guint i = 0; profile->has_foreign_labels && i < profile->samples->len; i++)
        if (profile_sample(profile, i)->weight < 0 || profile_sample(profile, i)->count < 0)
            return true;
    return false;
}

GArray *profile_split_difference(struct profile *profile, GArray *samples)
{
    GArray *fallen = array_of(uint32_t);
    guint kept = 0;
    for (guint i = 0; i < samples->len; i++) {
        uint32_t position = g_array_index(samples, uint32_t, i);
        if (profile_sample(profile, position)->weight < 0)
            g_array_append_val(fallen, position);
        else
            g_array_index(samples, uint32_t, kept++) = position;
    }
    g_array_set_size(samples, kept);
    for (guint i = 0; i < profile->samples->len; i++) {
        struct profile_sample *sample = profile_sample(profile, i);
        sample->weight = ABS(sample->weight);
        sample->count = ABS(sample->count);
    }
    return fallen;
}
