#include "cli/results.h"

#include "profile/capture.h"
#include "profile/totals.h"
#include "report/format_table.h"

#define CAPTURE_MODE 0600
#define STATS_MODE 0666

static bool check_name(const char *capture_path, GError **error)
{
    const struct format *implied = format_of_path(capture_path);
    return !implied || implied->write == write_pprof ||
           fail_usage(error,
                      "%s would hold a capture, not a report (%s); use -o NAME.pb.gz, "
                      "then `unspool report NAME.pb.gz -o %s`",
                      capture_path, implied->name, capture_path);
}

static bool open_files(struct results *results, const char *capture_path, const char *stats_path,
                       GError **error)
{
    if (!check_name(capture_path, error) ||
        !(results->capture = output_open(capture_path, CAPTURE_MODE, error)))
        return false;
    if (isatty(fileno(output_stream(results->capture))))
        return fail_usage(error, "a capture is not text: give -o a file, or pipe it to "
                                 "`unspool report -`");
    if (!stats_path)
        return true;
    if (!(results->stats = output_open(stats_path, STATS_MODE, error)))
        return false;
    return !outputs_collide(results->capture, results->stats) ||
           fail_usage(error, "-o and --stats name the same file");
}

struct results *results_open(const char *capture_path, const char *stats_path, GError **error)
{
    autoptr(results) results = g_new0(struct results, 1);
    return open_files(results, capture_path, stats_path, error) ? g_steal_pointer(&results) : NULL;
}

bool results_save_capture(struct results *results, const struct profile *profile, GError **error)
{
    return capture_write(profile, output_stream(results->capture), error) &&
           output_commit(results->capture, error);
}

bool results_save_stats(struct results *results, const struct profile *profile, GError **error)
{
    if (!results->stats)
        return true;
    totals_write_json(&profile->totals, output_stream(results->stats));
    return output_commit(results->stats, error);
}

void results_close(struct results *results)
{
    g_clear_pointer(&results->capture, output_close);
    g_clear_pointer(&results->stats, output_close);
    g_free(results);
}
