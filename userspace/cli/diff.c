#include "base/text.h"
#include "cli/report_options.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/difference.h"
#include "profile/merge.h"
#include "report/display_names.h"

/* Beyond this, weights could overflow. */
#define MAX_SCALED_WEIGHT 0x1p61
#define UNEQUAL_RATIO 1.2

static char *normalize;

static const GOptionEntry diff_option_entries[] = {
    {"normalize", 0, 0, G_OPTION_ARG_STRING, &normalize,
     "Scale AFTER to the duration or to the total of BEFORE", "duration|total"},
    {0},
};

static double total_weight(const struct selection *side)
{
    double total = 0;
    for (guint i = 0; i < side->samples->len; i++)
        total += (double)profile_sample(side->profile, g_array_index(side->samples, uint32_t, i))
                     ->weight;
    return total;
}

/*
 * Weights are compared as they are. Scaling them to one total would make every function look slower
 * when another got faster, so that happens only on request.
 */
static bool choose_scale(struct selection sides[SIDE_COUNT], GError **error)
{
    if (!normalize) {
        double ratio =
            (double)sides[AFTER].profile->duration_ns / (double)sides[BEFORE].profile->duration_ns;
        /* Where the same work took longer, that is the finding, and scaling would hide it. */
        if (sides[BEFORE].profile->is_excerpt && sides[AFTER].profile->is_excerpt &&
            (ratio > UNEQUAL_RATIO || ratio < 1 / UNEQUAL_RATIO))
            notice("the recordings were stopped after different times; if they sampled a steady "
                   "load, add --normalize duration");
        return true;
    }
    bool by_duration = g_ascii_strcasecmp(normalize, "duration") == 0;
    if (!by_duration && g_ascii_strcasecmp(normalize, "total") != 0)
        return fail_usage(error, "--normalize takes duration or total, not '%s'", normalize);

    double sizes[SIDE_COUNT];
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        sizes[side] =
            by_duration ? (double)sides[side].profile->duration_ns : total_weight(&sides[side]);
    if (!sizes[BEFORE] || !sizes[AFTER])
        return fail(error, "cannot normalize: one capture has no %s", normalize);
    sides[AFTER].scale = sizes[BEFORE] / sizes[AFTER];
    return sides[AFTER].scale * total_weight(&sides[AFTER]) < MAX_SCALED_WEIGHT ||
           fail(error, "cannot normalize: the captures' durations are too far apart");
}

static bool diff(char **operands, GError **error)
{
    if (g_strv_length(operands) != SIDE_COUNT)
        return fail_usage(error, "diff takes two captures: BEFORE and AFTER");
    __attribute__((cleanup(publication_clear))) struct publication publication = {0};
    if (!report_options_prepare(&publication, FORMAT_COMPARES, error))
        return false;
    autoptr(profile) before = NULL;
    autoptr(profile) after = NULL;
    if (!report_read(operands[BEFORE], &before, operands[AFTER], &after, error) ||
        !profile_check_alike(before, after, error))
        return false;
    if (profile_is_difference(before) || profile_is_difference(after))
        return fail(error, "%s is a difference already; `unspool report` shows it",
                    operands[profile_is_difference(before) ? BEFORE : AFTER]);
    profile_drop_weightless(before);
    profile_drop_weightless(after);
    g_autoptr(GArray) before_samples = report_select(before, error);
    g_autoptr(GArray) after_samples = before_samples ? report_select(after, error) : NULL;
    if (!after_samples)
        return false;
    if (before->samples->len && !before_samples->len && !after_samples->len)
        return report_fail_empty(before, error);
    if (before->samples->len && after->samples->len &&
        (!before_samples->len || !after_samples->len))
        notice("no sample of %s passes the filters",
               operands[before_samples->len ? AFTER : BEFORE]);

    struct selection sides[] = {{before, before_samples, 1}, {after, after_samples, 1}};
    g_autofree char *title =
        g_strdup_printf("%s → %s", name_of_file(operands[BEFORE]), name_of_file(operands[AFTER]));
    publication.report.title = title;
    return choose_scale(sides, error) && report_publish(&publication, sides, error);
}

static int run(char **operands, GError **error)
{
    return diff(operands, error) ? 0 : VERB_FAILED;
}

const struct verb verb_diff = {
    .name = "diff",
    .operands = "BEFORE AFTER",
    .summary = "Show what changed between two captures",
    .options = VERB_OPTIONS(report_option_entries, diff_option_entries, debug_option_entries,
                            cache_option_entries),
    .run = run,
};
