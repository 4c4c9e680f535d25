#include "base/text.h"
#include "cli/report_options.h"
#include "cli/runs.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/merge.h"
#include "profile/moved_functions.h"
#include "report/units.h"
#include "report/view_builder.h"

#include <math.h>

/* Beyond this, weights could overflow. */
#define MAX_SCALED_WEIGHT 0x1p61
#define UNEQUAL_RATIO 1.2

#define GATE_FAILED 3

static char *normalize, *fail_above;

static const GOptionEntry diff_option_entries[] = {
    {"normalize", 0, 0, G_OPTION_ARG_STRING, &normalize,
     "Scale AFTER to the duration or to the total of BEFORE", "duration|total"},
    {"fail-above", 0, 0, G_OPTION_ARG_STRING, &fail_above,
     "Exit with 3 if the total grew by more than PERCENT, and beyond noise", "PERCENT"},
    {0},
};

static double total_weight(const struct selection *side)
{
    double total = 0;
    for (guint i = 0; i < side->samples->len; i++)
        total += (double)profile_sample(side->profile, g_array_index(side->samples, uint32_t, i))
                     ->weight;
    return total / MAX(side->profile->runs, 1);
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

struct comparison {
    struct profile *profiles[SIDE_COUNT];
    GArray *samples[SIDE_COUNT];
};

static void comparison_clear(struct comparison *comparison)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        g_clear_pointer(&comparison->profiles[side], profile_free);
        g_clear_pointer(&comparison->samples[side], g_array_unref);
    }
}

/* Each of these sets @unmatched to why nothing is selected of a capture that has samples. */
static bool read_pair(char **paths, struct comparison *both, GError **unmatched, GError **error)
{
    if (!report_read(paths[BEFORE], &both->profiles[BEFORE], paths[AFTER], &both->profiles[AFTER],
                     error))
        return false;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        struct profile *profile = both->profiles[side];
        if (!report_check_comparable(profile, paths[side], error))
            return false;
        profile_drop_weightless(profile);
        if (!(both->samples[side] = report_select(profile, error)))
            return false;
        if (profile->samples->len && !both->samples[side]->len && !*unmatched)
            report_fail_empty(profile, unmatched);
    }
    return true;
}

static bool read_runs(char **paths, struct comparison *both, GError **unmatched, GError **error)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        if (!(both->profiles[side] = runs_read(paths[side], unmatched, error)))
            return false;
        both->samples[side] = profile_select(both->profiles[side], NULL);
    }
    return true;
}

static bool read_sides(char **paths, struct comparison *both, GError **error)
{
    g_autoptr(GError) unmatched = NULL;
    bool repeated = path_is_folder(paths[BEFORE]) || path_is_folder(paths[AFTER]);
    if (!(repeated ? read_runs : read_pair)(paths, both, &unmatched, error) ||
        !profile_check_alike(both->profiles[BEFORE], both->profiles[AFTER], error))
        return false;
    profile_follow_moved_functions(both->profiles[BEFORE], both->profiles[AFTER]);
    bool has_before = both->samples[BEFORE]->len, has_after = both->samples[AFTER]->len;
    if (unmatched && !has_before && !has_after) {
        g_propagate_error(error, g_steal_pointer(&unmatched));
        return false;
    }
    if (unmatched && has_before != has_after)
        notice("no sample of %s passes the filters", paths[has_before ? AFTER : BEFORE]);
    return true;
}

static bool parse_gate(double *percent, GError **error)
{
    char *end;
    *percent = g_ascii_strtod(fail_above, &end);
    bool is_number = end != fail_above && *percent >= 0 && isfinite(*percent);
    return (is_number && (!*g_strstrip(end) || g_str_equal(end, "%"))) ||
           fail_usage(error, "--fail-above takes a percentage, such as 5");
}

static bool check_gate(const struct view_options *options, GError **error)
{
    bool totals_are_equal = normalize && g_ascii_strcasecmp(normalize, "total") == 0;
    return !fail_above || !totals_are_equal || options->focus || options->ignore ||
           fail_usage(error, "--normalize total makes the totals equal, so --fail-above needs "
                             "--focus or --ignore with it");
}

/* The exit status. */
static int judge(const struct selection sides[SIDE_COUNT], const struct view_options *options,
                 double percent, GError **error)
{
    autoptr(view) view = view_new(sides, options);
    const struct tally *total = &view->shown;
    if (!tally_size(total) || !sides[AFTER].samples->len) {
        error_set(error, UNSPOOL_ERROR_FAILED, "the gate has nothing to compare: %s",
                  tally_size(total) ? "AFTER has no samples" : "no sample passes the filters");
        return VERB_FAILED;
    }
    bool fails = tally_grew_by(total, percent);
    double base = (double)total->weight[BEFORE] / 100;
    if (base)
        notice("the gate %s: the total changed by %+.1f%%; the limit is %g%%, and noise is %.1f%%",
               fails ? "fails" : "passes", (double)tally_change(total) / base, percent,
               NOISE_DEVIATIONS * sqrt(total->variance) / base);
    else
        notice("the gate %s: the total was 0, and is %s", fails ? "fails" : "passes",
               quantity_of(sides[AFTER].profile, total->weight[AFTER]).text);
    return fails ? GATE_FAILED : 0;
}

static int run(char **operands, GError **error)
{
    if (g_strv_length(operands) != SIDE_COUNT) {
        error_set(error, UNSPOOL_ERROR_USAGE, "diff takes two captures: BEFORE and AFTER");
        return VERB_FAILED;
    }
    __attribute__((cleanup(publication_clear))) struct publication publication = {0};
    __attribute__((cleanup(comparison_clear))) struct comparison both = {0};
    double percent = 0;
    if ((fail_above && !parse_gate(&percent, error)) ||
        !report_options_prepare(&publication, FORMAT_COMPARES, error) ||
        !check_gate(&publication.view, error) || !read_sides(operands, &both, error))
        return VERB_FAILED;

    struct selection sides[] = {{both.profiles[BEFORE], both.samples[BEFORE], 1},
                                {both.profiles[AFTER], both.samples[AFTER], 1}};
    g_autofree char *before = g_path_get_basename(operands[BEFORE]);
    g_autofree char *after = g_path_get_basename(operands[AFTER]);
    g_autofree char *title = g_strdup_printf("%s → %s", before, after);
    publication.report.title = title;
    publication.report.fail_above = fail_above ? &percent : NULL;
    if (!choose_scale(sides, error) || !report_publish(&publication, sides, error))
        return VERB_FAILED;
    return fail_above ? judge(sides, &publication.view, percent, error) : 0;
}

const struct verb verb_diff = {
    .name = "diff",
    .operands = "BEFORE AFTER",
    .summary = "Show what changed between two captures, or two folders of repeated runs",
    .options = VERB_OPTIONS(report_option_entries, selection_option_entries, diff_option_entries,
                            debug_option_entries, cache_option_entries),
    .run = run,
};
