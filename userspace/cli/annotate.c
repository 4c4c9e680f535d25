/* `unspool annotate`: one function's source lines or instructions, with their time. */
#include "annotate/disassembler.h"
#include "annotate/instructions.h"
#include "annotate/lines.h"
#include "cli/given_binary.h"
#include "cli/report_options.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/filter.h"

static char *source_path, *given_path;
static gboolean lists_instructions;

static const GOptionEntry entries[] = {
    {"source", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &source_path,
     "Read source files from under DIR (default: the working folder)", "DIR"},
    {"asm", 0, 0, G_OPTION_ARG_NONE, &lists_instructions, "List instructions instead of lines",
     NULL},
    {"binary", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &given_path,
     "With --asm, read the code from FILE, not from where it ran", "FILE"},
    {0},
};

static bool list_instructions(const struct listing *listing, GError **error)
{
    const struct profile *profile = listing->subject->profile;
    const struct profile_mapping *mapping = instructions_mapping(listing->subject);
    if (!mapping)
        return fail(error, "%s is not in a program or library, so --asm cannot list it",
                    listing->subject->name);
    g_autoptr(GError) cause = NULL;
    autoptr(binary) binary = given_binary_load_from(
        profile, given_path ?: profile_string(profile, mapping->path), &cause);
    if (!binary)
        return fail(error, "%s%s", cause->message,
                    given_path ? "" : "; name a copy of the one that ran with --binary");
    return instructions_write(listing, binary, error);
}

static bool annotate(char **operands, GError **error)
{
    if (!operands[0] || !*operands[0] || g_strv_length(operands) > 2)
        return fail_usage(error, "name one function: unspool annotate FUNCTION [CAPTURE]");
    if (given_path && !lists_instructions)
        return fail_usage(error, "--binary is for --asm");
    autoptr(source_folder) folder = source_folder_open(source_path ?: ".", error);
    if (!folder || !selection_options_prepare(FRAMES_MIXED, error) ||
        (lists_instructions && !disassembler_init(error)))
        return false;
    g_autofree char *path = operands[1] ? g_strdup(operands[1]) : newest_capture(error);
    autoptr(profile) profile = NULL;
    if (!path || !report_read(path, &profile, NULL, NULL, error) ||
        !report_check_comparable(profile, path, error))
        return false;
    profile_drop_weightless(profile);
    g_autoptr(GArray) samples = report_select(profile, error);
    if (samples && profile->samples->len && !samples->len)
        return report_fail_empty(profile, error);
    autoptr(subject) subject = samples ? subject_find(profile, samples, operands[0], error) : NULL;
    if (!subject)
        return false;
    struct listing listing = {subject, stdout, stream_takes_color(stdout)};
    return lists_instructions ? list_instructions(&listing, error)
                              : lines_write(&listing, folder, error);
}

static int run(char **operands, GError **error)
{
    return annotate(operands, error) ? 0 : VERB_FAILED;
}

const struct verb verb_annotate = {
    .name = "annotate",
    .operands = "FUNCTION [CAPTURE]",
    .summary = "Show a function's source lines or instructions, with their time",
    .options =
        VERB_OPTIONS(entries, selection_option_entries, debug_option_entries, cache_option_entries),
    .run = run,
};
