#include "profile/frame_choice.h"

#include "profile/intern.h"

struct chooser {
    enum frame_choice choice;
    bool *is_language; /* for each mapping */
    uint32_t *stacks;  /* for each stack, what it became + 1, or 0 until it is needed */
    GArray *kept;      /* scratch */
};

bool frame_choice_parse(const char *text, enum frame_choice *choice, GError **error)
{
    static const char *const names[] = {
        [FRAMES_MIXED] = "mixed", [FRAMES_LANGUAGE] = "language", [FRAMES_NATIVE] = "native"};
    for (enum frame_choice each = FRAMES_MIXED; text && each < G_N_ELEMENTS(names); each++) {
        if (g_ascii_strcasecmp(text, names[each]) == 0) {
            *choice = each;
            return true;
        }
    }
    return !text || fail_usage(error, "--frames takes mixed, language or native, not '%s'", text);
}

static bool has_language(const struct profile *profile, uint32_t stack, const bool *is_language)
{
    const uint32_t *frames = profile_frames(profile, stack);
    for (uint32_t i = 0; i < profile_stack(profile, stack)->depth; i++)
        if (is_language[profile_location(profile, frames[i])->mapping])
            return true;
    return false;
}

static uint32_t choose_frames(struct profile *profile, uint32_t stack, struct chooser *chooser)
{
    if (!has_language(profile, stack, chooser->is_language))
        return stack;
    uint32_t depth = profile_stack(profile, stack)->depth, count = 0;
    uint32_t *kept = (uint32_t *)g_array_set_size(chooser->kept, depth)->data;
    /* A native frame is found from the one inside it, so it takes over a hidden frame's doubt. */
    uint32_t doubt = 0;
    for (uint32_t i = 0; i < depth; i++) {
        uint32_t frame = profile_frames(profile, stack)[i];
        const struct profile_location *location = profile_location(profile, frame);
        if (chooser->is_language[location->mapping]) {
            if (chooser->choice != FRAMES_NATIVE)
                kept[count++] = frame;
        } else if (chooser->choice == FRAMES_MIXED && location->marks & LOCATION_INTERPRETER) {
            doubt |= location->marks & LOCATION_GUESSED;
        } else if (chooser->choice != FRAMES_LANGUAGE) {
            kept[count++] = profile_mark_location(profile, frame, doubt);
            doubt = 0;
        }
    }
    return profile_add_stack(profile, kept, count);
}

static uint32_t edit_stack(struct profile *profile, uint32_t stack, struct chooser *chooser)
{
    uint32_t *known = &chooser->stacks[stack];
    if (!*known)
        *known = choose_frames(profile, stack, chooser) + 1;
    return *known - 1;
}

static bool edit_sample(struct profile *profile, struct profile_sample *sample, void *context)
{
    sample->stack = edit_stack(profile, sample->stack, context);
    if (sample->waker)
        sample->waker = edit_stack(profile, sample->waker - 1, context) + 1;
    return true;
}

void profile_keep_frames(struct profile *profile, enum frame_choice choice)
{
    g_autofree bool *is_language = g_new(bool, profile->mappings->len);
    bool has_any = false;
    for (uint32_t i = 0; i < profile->mappings->len; i++)
        has_any |= is_language[i] = profile_mapping_is_language(profile, i);
    if (!has_any || choice == FRAMES_ALL)
        return;

    g_autofree uint32_t *stacks = g_new0(uint32_t, profile->stacks->len);
    g_autoptr(GArray) kept = array_of(uint32_t);
    profile_edit_samples(profile, edit_sample,
                         &(struct chooser){choice, is_language, stacks, kept});
}
