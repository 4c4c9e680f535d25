#include "agent/history/interval.h"

#include "base/times.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NAME_BYTES 96
#define DATE_FORMAT "%Y%m%dT%H%M%S."

static void format_name(const struct interval *interval, char name[NAME_BYTES])
{
    char date[32] = "";
    struct tm start;
    if (gmtime_r(&(time_t){interval->start_ms / SECOND_MS}, &start))
        strftime(date, sizeof(date), DATE_FORMAT, &start);
    g_snprintf(name, NAME_BYTES, "%010" PRIu64 "_%s%03dZ_%" PRId64 "ms" INTERVAL_SUFFIX,
               interval->sequence, date, (int)(interval->start_ms % SECOND_MS),
               interval->duration_ms);
}

char *interval_path(const char *state_dir, const struct interval *interval)
{
    char name[NAME_BYTES];
    format_name(interval, name);
    return g_build_filename(state_dir, "intervals", name, NULL);
}

const char *interval_parse_name(const char *file_name, struct interval *interval)
{
    char *at;
    struct tm start = {0};
    *interval = (struct interval){.sequence = g_ascii_strtoull(file_name, &at, 10)};
    if (!(at = strptime(at, "_" DATE_FORMAT, &start)))
        return NULL;
    interval->start_ms = timegm(&start) * SECOND_MS + (uint16_t)g_ascii_strtoull(at, &at, 10);
    if (!g_str_has_prefix(at, "Z_") || interval->sequence > INT64_MAX)
        return NULL;
    interval->duration_ms = (int64_t)(g_ascii_strtoull(at + 2, NULL, 10) % (UINT64_C(1) << 40));

    /* Only the very name that we would have written is ours to read and to delete. */
    char name[NAME_BYTES];
    format_name(interval, name);
    return g_str_has_prefix(file_name, name) ? file_name + strlen(name) : NULL;
}

static bool check_version(const char *state_dir, GError **error)
{
    g_autofree char *path = g_build_filename(state_dir, "version", NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) ||
        g_ascii_strtoull(text, NULL, 10) <= STATE_VERSION)
        return true;
    return fail(error, "%s was written by a later release of unspool", state_dir);
}

static int compare_sequences(const void *a, const void *b)
{
    const struct interval *left = a, *right = b;
    return (left->sequence > right->sequence) - (left->sequence < right->sequence);
}

GArray *intervals_list(const char *state_dir, GError **error)
{
    if (!check_version(state_dir, error))
        return NULL;
    g_autofree char *path = g_build_filename(state_dir, "intervals", NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    if (!folder && errno == ENOENT) {
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "there is no history in %s; the agent keeps one from when it starts, as with "
                  "`systemctl enable --now unspool`",
                  state_dir);
        return NULL;
    }
    if (!folder) {
        error_set_errno(error, "cannot read the history in %s", state_dir);
        return NULL;
    }
    GArray *intervals = g_array_new(false, false, sizeof(struct interval));
    for (const char *name; (name = g_dir_read_name(folder));) {
        struct interval interval;
        if (g_strcmp0(interval_parse_name(name, &interval), "") == 0)
            g_array_append_val(intervals, interval);
    }
    g_array_sort(intervals, compare_sequences);
    return intervals;
}
