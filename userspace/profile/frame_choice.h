/*
 * Which frames a stack shows.
 *
 * A recording keeps a language's frames and also the frames that ran them, which have
 * LOCATION_INTERPRETER. A stack with no language frames is the same under every choice.
 */
#pragma once

#include "profile/profile.h"

enum frame_choice {
    FRAMES_ALL,
    FRAMES_MIXED,    /* all but the interpreter's */
    FRAMES_LANGUAGE, /* only the language's */
    FRAMES_NATIVE,   /* all but the language's */
    FRAME_CHOICE_COUNT,
};

/* As --frames spells it. */
const char *frame_choice_name(enum frame_choice choice);
/* The value of --frames. Leaves @choice alone if @text is NULL. */
bool frame_choice_parse(const char *text, enum frame_choice *choice, GError **error);

/*
 * Takes the other frames out of every sample's stack, and merges the samples that become equal.
 * Their locations stay in the profile, unused.
 */
void profile_keep_frames(struct profile *profile, enum frame_choice choice);
/*
 * For a report that offers every choice, and so must leave the samples as they are: a new array of
 * what each of the first @count stacks becomes. NULL if the profile has no language frames.
 */
uint32_t *profile_stacks_under(struct profile *profile, uint32_t count, enum frame_choice choice);
