/* What a verb that makes a capture leaves behind: the capture, and with --stats its totals. */
#pragma once

#include "base/output.h"
#include "profile/profile.h"

struct results {
    struct output *capture;
    struct output *stats; /* NULL unless asked for */
};

/* Before the work, so that a bad path costs nothing. @stats_path may be NULL. */
struct results *results_open(const char *capture_path, const char *stats_path, GError **error);
bool results_save_capture(struct results *results, const struct profile *profile, GError **error);
bool results_save_stats(struct results *results, const struct profile *profile, GError **error);
void results_close(struct results *results);
AUTOPTR_DEFINE(results, results_close)
