#include "agent/progress.h"

#include <inttypes.h>
#include <string.h>

#define MAX_SAMPLES 16000 /* Pyroscope's default */
#define MAX_STRIKES 8
#define REQUESTS_BEFORE_GROWING 8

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
        struct parcel parcel = {.sequence = fields[0],
                                .samples_done = fields[1],
                                .requests_done = fields[2],
                                .strikes = fields[3]};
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

/* The oldest that is under way or, with @retry, that the store's taking another has made due. */
static struct parcel *find_ready(const struct progress *progress, bool retry)
{
    for (unsigned i = 0; i < progress->parcels->len; i++) {
        struct parcel *parcel = parcel_at(progress, i);
        if (retry ? parcel->set_aside && parcel->accepted_then < progress->accepted
                  : !parcel->set_aside)
            return parcel;
    }
    return NULL;
}

static struct parcel *begin_next(struct progress *progress, struct history *history,
                                 uint64_t *expired)
{
    struct interval interval;
    if (!history_find(history, progress->next_sequence, &interval))
        return NULL;
    *expired += interval.sequence - progress->next_sequence;
    progress->next_sequence = interval.sequence + 1;
    g_array_append_vals(progress->parcels, &(struct parcel){.sequence = interval.sequence}, 1);
    return parcel_at(progress, progress->parcels->len - 1);
}

struct parcel *progress_next(struct progress *progress, struct history *history,
                             struct interval *interval, uint64_t *expired)
{
    drop_expired(progress, history, expired);
    /* A retry that fails yields to a new interval, so that bad ones cannot hold good ones up. */
    struct parcel *due = find_ready(progress, true);
    struct parcel *parcel = find_ready(progress, false) ?: progress->faults ? NULL : due;
    if (!parcel)
        parcel = begin_next(progress, history, expired) ?: due;
    if (!parcel && progress->parcels->len)
        parcel = parcel_at(progress, (unsigned)(progress->faults % progress->parcels->len));
    return parcel && is_kept(history, parcel, interval) ? parcel : NULL;
}

bool progress_is_stuck(const struct progress *progress, struct history *history)
{
    return !find_ready(progress, false) && !find_ready(progress, true) &&
           !history_count_from(history, progress->next_sequence);
}

/* The server's limit may have been raised, or the next samples may be smaller. */
static void grow_requests(struct progress *progress)
{
    progress->max_samples = MIN(MAX_SAMPLES, progress->max_samples * 2);
}

static void settle(struct progress *progress, struct parcel *parcel, uint32_t count, uint32_t total)
{
    parcel->samples_done += count;
    parcel->requests_done++;
    parcel->strikes = 0;
    parcel->set_aside = false;
    bool finished = parcel->samples_done >= total;
    if (finished || parcel->requests_done % REQUESTS_BEFORE_GROWING == 0)
        grow_requests(progress);
    if (finished)
        g_array_remove_index(progress->parcels, (unsigned)(parcel - parcel_at(progress, 0)));
}

/* True if the parcel has now failed too often while others got through. */
static bool set_aside(struct progress *progress, struct parcel *parcel, enum reply_kind reply)
{
    /* Days of these follow a long outage, and their cause is not in doubt. */
    uint32_t strikes = reply == REPLY_OUT_OF_DATE ? MAX_STRIKES : 1;
    bool others_pass = parcel->set_aside && parcel->accepted_then < progress->accepted;
    parcel->strikes += others_pass ? strikes : 0;
    parcel->set_aside = true;
    parcel->accepted_then = progress->accepted;
    /* One sample that is too large says nothing of how many of the others fit. */
    if (reply == REPLY_TOO_LARGE && !progress->faults)
        progress->max_samples = MAX_SAMPLES;
    progress->faults++;
    return others_pass && parcel->strikes >= MAX_STRIKES;
}

enum reply_kind progress_update(struct progress *progress, struct parcel *parcel,
                                enum reply_kind reply, uint32_t count, uint32_t total)
{
    if (reply == REPLY_UNAVAILABLE)
        return reply;
    if (reply == REPLY_TOO_LARGE && count > 1) {
        progress->max_samples = (count + 1) / 2;
        return reply;
    }
    if (reply != REPLY_ACCEPTED && reply != REPLY_REJECTED) {
        if (!set_aside(progress, parcel, reply))
            return reply == REPLY_SERVER_ERROR ? reply : REPLY_REFUSED;
        reply = REPLY_REJECTED;
    }
    /* An empty interval needs no request, and so says nothing about the server. */
    if (reply == REPLY_ACCEPTED && count) {
        progress->accepted++;
        progress->faults = 0;
    }
    settle(progress, parcel, count, total);
    return reply;
}
