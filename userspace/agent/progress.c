#include "agent/progress.h"

#include <inttypes.h>
#include <string.h>

#define MAX_SAMPLES 16000 /* Pyroscope's default */
#define MAX_STRIKES 8
#define ERRORS_BEFORE_PASSING 2

enum reply_kind reply_classify(enum store_kind store, int status, const char *body)
{
    if (status >= 200 && status < 300)
        return REPLY_ACCEPTED;
    if (status == 413)
        return REPLY_TOO_LARGE;
    /* Go's and nginx's answers to plain HTTP on a TLS port. */
    if (status == 400 && strstr(body, "HTTPS"))
        return REPLY_UNAVAILABLE;
    /* Pyroscope has no status of its own for its limits on a profile's bytes and samples. */
    if (status == 400 || status == 422)
        return store == STORE_PYROSCOPE && strstr(body, "exceeds") ? REPLY_TOO_LARGE
                                                                   : REPLY_REJECTED;
    return status >= 500 && status != 503 ? REPLY_SERVER_ERROR : REPLY_UNAVAILABLE;
}

static struct parcel *parcel_at(const struct progress *progress, unsigned position)
{
    return &g_array_index(progress->parcels, struct parcel, position);
}

static bool parse_numbers(const char *line, guint64 *numbers, unsigned count)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    bool valid = g_strv_length(words) == count;
    for (unsigned i = 0; valid && i < count; i++)
        valid = g_ascii_string_to_unsigned(words[i], 10, 0, i ? INT32_MAX : INT64_MAX, &numbers[i],
                                           NULL);
    return valid;
}

/* The next sequence number, then a line for each parcel. */
static bool parse(struct progress *progress, const char *text)
{
    g_auto(GStrv) lines = g_strsplit_set(text, "\n", -1);
    guint64 fields[4];
    if (!g_str_has_suffix(text, "\n") || !parse_numbers(lines[0], fields, 1))
        return false;
    progress->next_sequence = fields[0];
    for (char **line = lines + 1; **line; line++) {
        if (!parse_numbers(*line, fields, 4) || fields[0] >= progress->next_sequence)
            return false;
        struct parcel parcel = {fields[0], fields[1], fields[2], fields[3]};
        g_array_append_val(progress->parcels, parcel);
    }
    return true;
}

bool progress_init(struct progress *progress, const char *text, uint64_t first_sequence)
{
    *progress = (struct progress){.parcels = g_array_new(false, false, sizeof(struct parcel)),
                                  .max_samples = MAX_SAMPLES};
    if (text && parse(progress, text))
        return true;
    progress->next_sequence = first_sequence;
    g_array_set_size(progress->parcels, 0);
    return false;
}

void progress_clear(struct progress *progress)
{
    g_array_unref(progress->parcels);
}

char *progress_format(const struct progress *progress)
{
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%" PRIu64 "\n", progress->next_sequence);
    for (unsigned i = 0; i < progress->parcels->len; i++) {
        const struct parcel *parcel = parcel_at(progress, i);
        g_string_append_printf(text, "%" PRIu64 " %u %u %u\n", parcel->sequence,
                               parcel->samples_done, parcel->requests_done, parcel->strikes);
    }
    return g_string_free(text, false);
}

static bool is_kept(struct history *history, const struct parcel *parcel, struct interval *interval)
{
    return history_find(history, parcel->sequence, interval) &&
           interval->sequence == parcel->sequence;
}

static void drop_expired(struct progress *progress, struct history *history, uint64_t *expired)
{
    struct interval interval;
    for (unsigned i = progress->parcels->len; i-- > 0;)
        if (!is_kept(history, parcel_at(progress, i), &interval)) {
            g_array_remove_index(progress->parcels, i);
            ++*expired;
        }
}

struct parcel *progress_next(struct progress *progress, struct history *history,
                             struct interval *interval, uint64_t *expired)
{
    drop_expired(progress, history, expired);
    GArray *parcels = progress->parcels;
    unsigned position = progress->server_errors / ERRORS_BEFORE_PASSING;
    if (position >= parcels->len && history_find(history, progress->next_sequence, interval)) {
        *expired += interval->sequence - progress->next_sequence;
        progress->next_sequence = interval->sequence + 1;
        position = parcels->len;
        g_array_append_vals(parcels, &(struct parcel){.sequence = interval->sequence}, 1);
    }
    struct parcel *parcel = parcels->len ? parcel_at(progress, position % parcels->len) : NULL;
    return parcel && is_kept(history, parcel, interval) ? parcel : NULL;
}

static void finish(struct progress *progress, const struct parcel *parcel)
{
    g_array_remove_index(progress->parcels, (unsigned)(parcel - parcel_at(progress, 0)));
    /* The server's limit may have been raised, or the next samples may be smaller. */
    progress->max_samples = MIN(MAX_SAMPLES, progress->max_samples * 2);
}

enum reply_kind progress_update(struct progress *progress, struct parcel *parcel,
                                enum reply_kind reply, uint32_t count, uint32_t total)
{
    if (reply == REPLY_TOO_LARGE && count > 1) {
        progress->max_samples = (count + 1) / 2;
        return reply;
    }
    /* An empty interval needs no request, and so says nothing about the server. */
    if (reply == REPLY_ACCEPTED && count == 0) {
        finish(progress, parcel);
        return reply;
    }
    bool others_pass = progress->last_accepted;
    progress->last_accepted = reply == REPLY_ACCEPTED;
    progress->server_errors += reply == REPLY_SERVER_ERROR;
    if (reply == REPLY_UNAVAILABLE ||
        (reply == REPLY_SERVER_ERROR && (parcel->strikes += others_pass) < MAX_STRIKES))
        return reply;

    progress->server_errors = 0;
    parcel->samples_done += count;
    parcel->requests_done++;
    if (reply == REPLY_ACCEPTED) {
        parcel->strikes = 0;
    } else {
        parcel->strikes++;
        progress->max_samples = MAX_SAMPLES;
    }
    if (parcel->samples_done >= total || parcel->strikes >= MAX_STRIKES)
        finish(progress, parcel);
    return reply == REPLY_ACCEPTED ? reply : REPLY_REJECTED;
}
