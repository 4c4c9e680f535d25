#include "profile/wakers.h"

#include "profile/intern.h"
#include "profile/labels.h"

bool profile_has_wakers(const struct profile *profile)
{
    for (uint32_t i = 0; !profile->has_foreign_labels && i < profile->samples->len; i++)
        if (*labels_text(profile, profile_sample(profile, i)->labels, LABEL_WAKER))
            return true;
    return false;
}

static void append_marker(struct profile *profile, GArray *frames, const char *start,
                          const char *text)
{
    g_autofree char *name = g_strconcat(start, text, "]", NULL);
    uint32_t marker = profile_add_marker(profile, WAKER_MARKER_PATH, name);
    g_array_append_val(frames, marker);
}

static void append_stack(const struct profile *profile, GArray *frames, uint32_t stack)
{
    g_array_append_vals(frames, profile_frames(profile, stack),
                        profile_stack(profile, stack)->depth);
}

static bool join(struct profile *profile, struct profile_sample *sample, void *scratch)
{
    const char *name = labels_text(profile, sample->labels, LABEL_WAKER);
    const char *stop = labels_text(profile, sample->labels, LABEL_WAKER_STOP);
    if (!*name)
        return true;
    GArray *frames = g_array_set_size(scratch, 0);
    if (sample->waker)
        append_stack(profile, frames, sample->waker - 1);
    if (*stop)
        append_marker(profile, frames, "[", stop);
    append_marker(profile, frames, "[woken by ", name);
    append_stack(profile, frames, sample->stack);
    sample->stack = profile_add_stack(profile, (uint32_t *)frames->data, frames->len);
    sample->waker = 0;
    return true;
}

void profile_join_wakers(struct profile *profile)
{
    /* A capture that `report --wakers` wrote has them joined already. */
    for (uint32_t i = 0; i < profile->mappings->len; i++)
        if (g_str_equal(profile_string(profile, profile_mapping(profile, i)->path),
                        WAKER_MARKER_PATH))
            return;
    g_autoptr(GArray) scratch = array_of(uint32_t);
    profile_edit_samples(profile, join, scratch);
}
