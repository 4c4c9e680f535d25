#include "profile/hiding.h"

#include "base/text.h"
#include "profile/intern.h"

#define GONE UINT32_MAX

struct hider {
    bool *is_hidden; /* for each function */
    /* For each of these, what it became + 1, or 0 until it is needed. A location may be GONE. */
    uint32_t *locations, *stacks;
    GArray *lines, *frames; /* scratch */
};

static uint32_t hide_in_location(struct profile *profile, uint32_t position, struct hider *hider)
{
    struct profile_location location = *profile_location(profile, position);
    g_array_set_size(hider->lines, 0);
    for (uint32_t i = 0; i < location.line_count; i++) {
        const struct profile_line *line = profile_line(profile, location.first_line + i);
        if (!hider->is_hidden[line->function])
            g_array_append_vals(hider->lines, line, 1);
    }
    if (hider->lines->len == location.line_count)
        return position + 1;
    if (!hider->lines->len)
        return GONE;
    return 1 + profile_add_named_location(profile, location.mapping, location.address,
                                          location.marks, (void *)hider->lines->data,
                                          hider->lines->len);
}

static uint32_t hide_in_stack(struct profile *profile, uint32_t stack, struct hider *hider)
{
    g_array_set_size(hider->frames, 0);
    for (uint32_t i = 0; i < profile_stack(profile, stack)->depth; i++) {
        uint32_t frame = profile_frames(profile, stack)[i], *known = &hider->locations[frame];
        *known = *known ?: hide_in_location(profile, frame, hider);
        if (*known != GONE)
            g_array_append_vals(hider->frames, &(uint32_t){*known - 1}, 1);
    }
    return profile_add_stack(profile, (uint32_t *)hider->frames->data, hider->frames->len);
}

static bool edit_sample(struct profile *profile, struct profile_sample *sample, void *context)
{
    struct hider *hider = context;
    uint32_t *known = &hider->stacks[sample->stack];
    *known = *known ?: hide_in_stack(profile, sample->stack, hider) + 1;
    sample->stack = *known - 1;
    return true;
}

void profile_hide_functions(struct profile *profile, const GRegex *names)
{
    g_autofree bool *is_hidden = g_new(bool, profile->functions->len);
    for (uint32_t i = 0; i < profile->functions->len; i++) {
        g_autofree char *name =
            text_printable(profile_string(profile, profile_function(profile, i)->name));
        is_hidden[i] = g_regex_match(names, name, 0, NULL);
    }
    g_autofree uint32_t *locations = g_new0(uint32_t, profile->locations->len);
    g_autofree uint32_t *stacks = g_new0(uint32_t, profile->stacks->len);
    g_autoptr(GArray) lines = array_of(struct profile_line);
    g_autoptr(GArray) frames = array_of(uint32_t);
    profile_edit_samples(profile, edit_sample,
                         &(struct hider){is_hidden, locations, stacks, lines, frames});
}
