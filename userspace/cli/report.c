#include "base/text.h"
#include "cli/given_binary.h"
#include "cli/report_options.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/difference.h"
#include "profile/filter.h"
#include "profile/intern.h"
#include "report/display_names.h"
#include "report/label_list.h"
#include "sandbox/worker.h"

static gboolean lists_labels;
static char *binary_path_given, *source_path;

static const GOptionEntry entries[] = {
    {"labels", 0, 0, G_OPTION_ARG_NONE, &lists_labels,
     "List the capture's labels, for --by and --where, instead of its functions", NULL},
    {"binary", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &binary_path_given,
     "The program or library that --format profgen is for", "FILE"},
    {"source", 0, OPTION_ONCE, G_OPTION_ARG_FILENAME, &source_path,
     "Put the text of the sampled lines in the page, from the files under DIR", "DIR"},
    {0},
};

static bool report_difference(struct publication *publication, struct profile *profile,
                              GArray *samples, const char *path, GError **error)
{
    if (!(publication->format->traits & FORMAT_COMPARES))
        return fail(error, "%s is a difference, which the %s format cannot show", path,
                    publication->format->name);
    publication_clear(publication);
    if (!report_options_prepare(publication, FORMAT_COMPARES, error))
        return false;
    notice("%s is a difference: `before` is what fell, and `after` is what rose", path);
    g_autoptr(GArray) fallen = profile_split_difference(profile, samples);
    publication->report.title = name_of_file(path);
    return report_publish(
        publication, (struct selection[SIDE_COUNT]){{profile, fallen, 1}, {profile, samples, 1}},
        error);
}

static bool list_labels(struct profile *profile, const char *output_path, GError **error)
{
    /* A label's share of a difference is that of the changes' sizes. */
    g_autoptr(GArray) none = array_of(uint32_t);
    g_array_unref(profile_split_difference(profile, none));
    return label_list_write(profile, output_path, error);
}

static bool report(char **operands, GError **error)
{
    if (operands[0] && operands[1])
        return fail_usage(error, "report takes one capture; `unspool diff` compares two");
    __attribute__((cleanup(publication_clear))) struct publication publication = {0};
    if (!report_options_prepare(&publication, 0, error))
        return false;
    if (!binary_path_given != !(publication.format->traits & FORMAT_OF_BINARY))
        return fail_usage(error, "--format profgen and --binary FILE go together");
    if (source_path && publication.format->write != write_html)
        return fail_usage(error, "--source is for the page (-o FILE.html); see `unspool annotate`");
    autoptr(source_folder) source = source_path ? source_folder_open(source_path, error) : NULL;
    if (source_path && !source)
        return false;
    publication.report.page.source = source;
    if (binary_path_given && !workers_init(error))
        return false;
    g_autofree char *path = operands[0] ? g_strdup(operands[0]) : newest_capture(error);
    autoptr(profile) profile = NULL;
    if (!path || !report_read(path, &profile, NULL, NULL, error))
        return false;
    if (lists_labels)
        return list_labels(profile, publication.path, error);
    if (!(publication.format->traits & (FORMAT_CAPTURE | FORMAT_SWITCHES)))
        profile_drop_weightless(profile);
    g_autoptr(GArray) samples = report_select(profile, error);
    if (!samples)
        return false;

    if (!profile->samples->len)
        notice("%s holds no samples", path);
    else if (!samples->len)
        return report_fail_empty(profile, error);
    else if (publication.format->traits & FORMAT_NEEDS_TIMELINE && !profile_is_timeline(profile))
        return fail(error, "%s needs the times that `unspool record --timeline` keeps",
                    publication.format->name);
    if (profile_is_difference(profile) && !(publication.format->traits & FORMAT_CAPTURE))
        return report_difference(&publication, profile, samples, path, error);
    autoptr(binary) binary = NULL;
    if (binary_path_given && !(binary = given_binary_load_from(profile, binary_path_given, error)))
        return false;
    publication.report.build_id = binary ? binary_build_id(binary) : NULL;
    publication.report.title = name_of_file(path);
    return report_publish(&publication, (struct selection[SIDE_COUNT]){{profile, samples, 1}},
                          error);
}

static int run(char **operands, GError **error)
{
    return report(operands, error) ? 0 : VERB_FAILED;
}

const struct verb verb_report = {
    .name = "report",
    .operands = "[CAPTURE]",
    .summary = "Show a capture as a table, a call tree, a flame graph or a call graph",
    .options = VERB_OPTIONS(report_option_entries, selection_option_entries, entries,
                            debug_option_entries, cache_option_entries),
    .run = run,
};
