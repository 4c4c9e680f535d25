#include "tables/runtimes/merge.h"

#include <criterion/criterion.h>
#include <glib.h>
#include <string.h>

enum {
    RUNTIME_ID = 7,
    FRAME_BYTES = 64,
};

/*
 * Stacks are letters, leaf first. Of the native ones, L is the interpreter's loop, H a helper, J
 * generated code, and n anything else. Language frames are digits. A run ends with '|', or with the
 * letter (from 'a') of the native frame that holds its anchor. In the result, the interpreter's
 * frames are in lower case, other frames are '.', and a guess is '?'.
 */
static char *merged(const char *native, const char *language, bool whole, uint16_t flags)
{
    struct runtime_descriptor runtime = {
        .flags = flags, .loops = {{'L', 1}}, .helpers = {{'H', 1}}};
    uint64_t frames[16], words[16], out[MAX_MERGED_FRAMES];
    uint32_t sps[16];
    struct language_entry entries[16];
    for (uint32_t i = 0; native[i]; i++) {
        frames[i] = native[i] == 'J' ? frame_make(FRAME_JIT, 'J')
                                     : frame_native(RUNTIME_ID, (uint32_t)native[i]);
        sps[i] = i * FRAME_BYTES - 2 * FRAME_BYTES;
    }
    for (size_t i = 0; language[i]; i++) {
        uint64_t anchor = 0x7f00000000 + (uint64_t)(language[i] - 'c') * FRAME_BYTES + 8;
        entries[i] =
            (struct language_entry){.flags = g_ascii_isdigit(language[i]) ? 0 : LANGUAGE_RUN_END,
                                    .anchor = language[i] == '|' ? 0 : anchor};
        words[i] = frame_make(FRAME_LANGUAGE, (uint64_t)language[i]);
    }
    struct merge_input input = {&runtime, RUNTIME_ID, whole,
                                frames,   sps,        (uint32_t)strlen(native),
                                entries,  words,      (uint32_t)strlen(language)};
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0, depth = merge_frames(&input, out); i < depth; i++) {
        char letter = out[i] & FRAME_INTERPRETER ? g_ascii_tolower((char)out[i]) : (char)out[i];
        g_string_append_c(text, out[i] & FRAME_GUESSED ? '?' : letter == 'n' ? '.' : letter);
    }
    return g_string_free(text, false);
}

static void expect(const char *native, const char *language, bool whole, uint16_t flags,
                   const char *expected)
{
    g_autofree char *text = merged(native, language, whole, flags);
    cr_expect_str_eq(text, expected, "%s with %s gave %s, not %s", native, language, text,
                     expected);
}

Test(merge, a_run_goes_inside_the_frame_that_holds_its_anchor)
{
    expect("nLnLn", "12b3d", true, 0, ".12l.3l.");
    expect("LnLn", "1c", true, 0, "L.1l.");
}

Test(merge, runs_without_anchors_are_paired_from_the_root)
{
    expect("nLnLn", "1|2|", true, 0, ".1l.2l.");
    expect("LnLnLn", "1|2|", true, 0, "L.1l.2l.");
    expect("nLn", "1|2|", true, 0, ".12l.");
}

Test(merge, counts_that_differ_by_two_are_marked)
{
    expect("LLLn", "1|", true, 0, "LL?l.");
}

Test(merge, frames_beyond_a_native_walk_that_stopped_go_outside_it)
{
    expect("nLn", "1|2|3", false, 0, ".1l.23");
    expect("nLn", "1b2k", false, 0, ".1l.2");
}

Test(merge, helpers_and_generated_code_beside_a_host_are_the_interpreters_too)
{
    expect("nHJLJnHn", "1|", true, 0, ".1hjlj.H.");
    expect("nJnLn", "1|2|", true, RUNTIME_GENERATED_IS_LOOP, ".1j.2l.");
}

Test(merge, a_loop_with_no_frames_stays_as_it_is)
{
    expect("LnLn", "a1c", true, 0, "L.1l.");
}

Test(merge, a_trampoline_is_the_interpreters_before_its_loop_has_frames)
{
    expect("LJnLJn", "1d", true, 0, "Lj.1lj.");
    expect("nJnLn", "1d", true, 0, ".J.1l.");
}
