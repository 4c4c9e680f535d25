#include "profile/frame_choice.h"

#include "profile/intern.h"
#include "profile/wakers.h"

struct chooser {
    enum frame_choice choice;
    bool *is_language; /* for each mapping */
    uint32_t *stacks;  /* for each stack, what it became + 1, or 0 until it is needed */
    GArray *kept;      /* scratch */
};

const char *frame_choice_name(enum frame_choice choice)
{
    static const char *const names[FRAME_CHOICE_COUNT] = {"all", "mixed", "language", "native"};
    return names[choice];
}

bool frame_choice_parse(const char *text, enum frame_choice *choice, GError **error)
{
    for (enum frame_choice each = FRAMES_MIXED; text && each < FRAME_CHOICE_COUNT; each++) {
        if (g_ascii_strcasecmp(text, frame_choice_name(each)) == 0) {
            *choice = each;
            return true;
        }
    }
    return !text || fail_usage(error, "--frames takes mixed, language or native, not '%s'", text);
}

/* Appends what is kept of some frames of one thread. */
static void choose_among(struct profile *profile, const uint32_t *frames, uint32_t count,
                         struct chooser *chooser)
{
    bool has_language = false;
    for (uint32_t i = 0; i < count && !has_language; i++)
        has_language = chooser->is_language[profile_location(profile, frames[i])->mapping];
    if (!has_language) {
        g_array_append_vals(chooser->kept, frames, count);
        return;
    }
    /* A native frame is found from the one inside it, so it takes over a hidden frame's doubt. */
    uint32_t doubt = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct profile_location *location = profile_location(profile, frames[i]);
        if (chooser->is_language[location->mapping]) {
            if (chooser->choice != FRAMES_NATIVE)
                g_array_append_val(chooser->kept, frames[i]);
        } else if (chooser->choice == FRAMES_MIXED && location->marks & LOCATION_INTERPRETER) {
            doubt |= location->marks & LOCATION_GUESSED;
        } else if (chooser->choice != FRAMES_LANGUAGE) {
            uint32_t marked = profile_mark_location(profile, frames[i], doubt);
            g_array_append_val(chooser->kept, marked);
            doubt = 0;
        }
    }
}

/* A wait and the waker that was joined to it are two threads' stacks, with markers between. */
static uint32_t choose_frames(struct profile *profile, uint32_t stack, struct chooser *chooser)
{
    uint32_t depth = profile_stack(profile, stack)->depth, start = 0;
    const uint32_t *frames = profile_frames(profile, stack);
    string_id markers = profile_find_string(profile, WAKER_MARKER_PATH);
    if (!depth)
        return stack;
    g_array_set_size(chooser->kept, 0);
    for (uint32_t i = 0; markers && i < depth; i++) {
        if (profile_mapping(profile, profile_location(profile, frames[i])->mapping)->path !=
            markers)
            continue;
        choose_among(profile, frames + start, i - start, chooser);
        g_array_append_val(chooser->kept, frames[i]);
        start = i + 1;
    }
    choose_among(profile, frames + start, depth - start, chooser);
    return profile_add_stack(profile, (uint32_t *)chooser->kept->data, chooser->kept->len);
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

/* Whether each mapping is a language's, or NULL if none is. */
static bool *find_languages(const struct profile *profile)
{
    g_autofree bool *is_language = g_new(bool, profile->mappings->len);
    bool has_any = false;
    for (uint32_t i = 0; i < profile->mappings->len; i++)
        has_any |= is_language[i] = profile_mapping_is_language(profile, i);
    return has_any ? g_steal_pointer(&is_language) : NULL;
}

uint32_t *profile_stacks_under(struct profile *profile, uint32_t count, enum frame_choice choice)
{
    g_autofree bool *is_language = find_languages(profile);
    if (!is_language)
        return NULL;
    g_autoptr(GArray) kept = array_of(uint32_t);
    uint32_t *stacks = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        stacks[i] = choose_frames(profile, i, &(struct chooser){choice, is_language, NULL, kept});
    return stacks;
}

void profile_keep_frames(struct profile *profile, enum frame_choice choice)
{
    g_autofree bool *is_language = find_languages(profile);
    if (!is_language || choice == FRAMES_ALL)
        return;

    g_autofree uint32_t *stacks = g_new0(uint32_t, profile->stacks->len);
    g_autoptr(GArray) kept = array_of(uint32_t);
    profile_edit_samples(profile, edit_sample,
                         &(struct chooser){choice, is_language, stacks, kept});
}
