/* The selected samples as a capture of their own. */
#include "profile/capture.h"
#include "profile/merge.h"
#include "profile/origin.h"
#include "report/format.h"

void write_pprof(const struct report *report)
{
    const struct profile *whole = report->view->sides[BEFORE].profile;
    g_autoptr(GArray) samples = samples_in_time_order(report->view);
    g_autofree uint32_t *positions = g_new(uint32_t, samples->len);
    for (guint i = 0; i < samples->len; i++) {
        const char *row = (const char *)g_array_index(samples, struct timed_sample, i).sample;
        positions[i] = (uint32_t)((size_t)(row - whole->samples->data) / whole->sample_size);
    }
    autoptr(profile) part = profile_new();
    profile_merge_samples(part, whole, positions, samples->len, NULL);
    origin_merge(part, whole);
    capture_write(part, report->stream, NULL);
}
