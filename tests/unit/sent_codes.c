#include "stacks/sent_codes.h"

#include "stacks/language_frames.h"

#include <criterion/criterion.h>

#define CODE_BYTES 4000
/* Of codes. What is counted with each one does not add up to another. */
#define GENERATION 10

static struct sent_codes *codes;

static void make_codes(void)
{
    codes = sent_codes_new((size_t)GENERATION * CODE_BYTES);
}

/* Equal @contents make equal code. */
static bool send(uint64_t space, uint64_t key, uint64_t contents)
{
    uint64_t bytes[CODE_BYTES / 8] = {contents};
    return sent_codes_add(codes, space, key, bytes, sizeof(bytes));
}

/* Sends code, and then a sample that has it. True if the profile will be able to name that. */
static bool is_kept(struct language_frames *frames, uint64_t space, uint64_t contents)
{
    static uint64_t last_key, merged[MAX_MERGED_FRAMES];
    struct language_entry entry = {.position = 1, .key = ++last_key};
    send(space, entry.key, contents);
    struct walked_language language = {.space = space, .entries = &entry, .entry_count = 1};
    struct runtime_descriptor runtime = {.kind = RUNTIME_PYTHON};
    struct walked_stack stack = {.language = &language};
    cr_assert_eq(language_frames_merge(frames, &stack, &runtime, merged), 1);
    return frame_value(merged[0]) >> 32 != RUNTIME_PYTHON;
}

Test(sent_codes, code_lasts_until_the_next_generation_is_full, .init = make_codes)
{
    for (uint64_t key = 1; key <= 2ULL * GENERATION; key++) {
        cr_assert_eq(send(1, key, key), key % GENERATION == 0);
        cr_assert_eq(sent_codes_find(codes, 1, 1) != NULL, key < 2ULL * GENERATION);
    }
    cr_assert_not_null(sent_codes_find(codes, 1, GENERATION + 1));
    cr_assert_null(sent_codes_find(codes, 2, GENERATION + 1));
}

Test(sent_codes, a_process_may_fill_only_its_share_of_a_profile, .init = make_codes)
{
    struct language_frames *frames = language_frames_new(codes);
    for (uint64_t i = 0; i < 3ULL * GENERATION; i++)
        cr_assert_eq(is_kept(frames, 1, i), i < GENERATION);
    cr_assert(is_kept(frames, 1, 0), "code that the profile has costs nothing more");
    cr_assert(is_kept(frames, 2, GENERATION));
    language_frames_free(frames);
}

Test(sent_codes, a_profile_holds_four_shares_and_the_next_starts_empty, .init = make_codes)
{
    for (int profile = 0; profile < 2; profile++) {
        struct language_frames *frames = language_frames_new(codes);
        for (uint64_t i = 0; i < 6ULL * GENERATION; i++)
            cr_assert_eq(is_kept(frames, i, i), i < 4ULL * GENERATION);
        language_frames_free(frames);
    }
}
