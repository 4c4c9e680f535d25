#include "symbols/unnamed.h"

#include <math.h>

bool location_is_named(const struct profile *profile, const struct profile_location *location)
{
    if (location->line_count == 0)
        return false;
    uint32_t outermost = location->first_line + location->line_count - 1;
    return profile_function(profile, profile_line(profile, outermost)->function)->system_name != 0;
}

static int compare_shares(const void *left, const void *right)
{
    const struct unnamed_binary *a = left, *b = right;
    return (a->sample_share < b->sample_share) - (a->sample_share > b->sample_share);
}

GArray *unnamed_list(const struct profile *profile)
{
    g_autofree double *stack_samples = g_new0(double, profile->stacks->len);
    double total = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        /* Another program's profile may have only weights. */
        double samples = fabs((double)(sample->count ?: sample->weight));
        stack_samples[sample->stack] += samples;
        total += samples;
    }

    g_autofree struct tally {
        double samples;
        guint stacks_seen; /* a stack counts once, however many of its frames are unnamed */
    } *tallies = g_new0(struct tally, profile->mappings->len);
    for (guint i = 0; i < profile->stacks->len; i++) {
        const struct profile_stack *stack = profile_stack(profile, i);
        for (uint32_t depth = 0; depth < stack->depth; depth++) {
            const struct profile_location *location = profile_location(
                profile, g_array_index(profile->frames, uint32_t, stack->first_frame + depth));
            struct tally *tally = &tallies[location->mapping];
            if (tally->stacks_seen <= i && !location_is_named(profile, location))
                *tally = (struct tally){tally->samples + stack_samples[i], i + 1};
        }
    }

    GArray *list = g_array_new(false, false, sizeof(struct unnamed_binary));
    for (guint i = 0; i < profile->mappings->len; i++) {
        const struct profile_mapping *mapping = profile_mapping(profile, i);
        if (mapping->kind != CODE_NATIVE || tallies[i].samples <= 0)
            continue;
        struct unnamed_binary entry = {profile_string(profile, mapping->path),
                                       profile_string(profile, mapping->build_id),
                                       tallies[i].samples / total};
        g_array_append_val(list, entry);
    }
    g_array_sort(list, compare_shares);
    return list;
}
