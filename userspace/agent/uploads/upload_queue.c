#include "agent/uploads/upload_queue.h"

#include <inttypes.h>
#include <string.h>

#define MAX_SAMPLES 16000 /* Pyroscope's default */
#define MAX_STRIKES 8
#define REQUESTS_BEFORE_GROWING 8

static struct queue_entry *entry_at(const struct upload_queue *queue, unsigned position)
{
    return &g_array_index(queue->entries, struct queue_entry, position);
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

/* The next sequence number, then a line for each entry. */
static bool parse(struct upload_queue *queue, const char *text)
{
    g_auto(GStrv) lines = g_strsplit_set(text, "\n", -1);
    guint64 fields[4];
    if (!g_str_has_suffix(text, "\n") || !parse_numbers(lines[0], fields, 1))
        return false;
    queue->next_sequence = fields[0];
    for (char **line = lines + 1; **line; line++) {
        if (!parse_numbers(*line, fields, 4) || fields[0] >= queue->next_sequence)
            return false;
        struct queue_entry entry = {.sequence = fields[0],
                                    .samples_done = fields[1],
                                    .requests_done = fields[2],
                                    .strikes = fields[3]};
        g_array_append_val(queue->entries, entry);
    }
    return true;
}

bool upload_queue_init(struct upload_queue *queue, const char *text, uint64_t first_sequence)
{
    *queue = (struct upload_queue){.entries = g_array_new(false, false, sizeof(struct queue_entry)),
                                   .max_samples = MAX_SAMPLES};
    if (text && parse(queue, text))
        return true;
    queue->next_sequence = first_sequence;
    g_array_set_size(queue->entries, 0);
    return false;
}

void upload_queue_clear(struct upload_queue *queue)
{
    g_array_unref(queue->entries);
}

char *upload_queue_format(const struct upload_queue *queue)
{
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%" PRIu64 "\n", queue->next_sequence);
    for (unsigned i = 0; i < queue->entries->len; i++) {
        const struct queue_entry *entry = entry_at(queue, i);
        g_string_append_printf(text, "%" PRIu64 " %u %u %u\n", entry->sequence, entry->samples_done,
                               entry->requests_done, entry->strikes);
    }
    return g_string_free(text, false);
}

static bool is_kept(struct history *history, const struct queue_entry *entry,
                    struct interval *interval)
{
    return history_find(history, entry->sequence, interval) &&
           interval->sequence == entry->sequence;
}

static void drop_expired(struct upload_queue *queue, struct history *history, uint64_t *expired)
{
    struct interval interval;
    for (unsigned i = queue->entries->len; i-- > 0;)
        if (!is_kept(history, entry_at(queue, i), &interval)) {
            g_array_remove_index(queue->entries, i);
            ++*expired;
        }
}

/* The oldest that is under way or, with @retry, that the store's taking another has made due. */
static struct queue_entry *find_ready(const struct upload_queue *queue, bool retry)
{
    for (unsigned i = 0; i < queue->entries->len; i++) {
        struct queue_entry *entry = entry_at(queue, i);
        if (retry ? entry->set_aside && entry->accepted_then < queue->accepted : !entry->set_aside)
            return entry;
    }
    return NULL;
}

static struct queue_entry *begin_next(struct upload_queue *queue, struct history *history,
                                      uint64_t *expired)
{
    struct interval interval;
    if (!history_find(history, queue->next_sequence, &interval))
        return NULL;
    *expired += interval.sequence - queue->next_sequence;
    queue->next_sequence = interval.sequence + 1;
    g_array_append_vals(queue->entries, &(struct queue_entry){.sequence = interval.sequence}, 1);
    return entry_at(queue, queue->entries->len - 1);
}

struct queue_entry *upload_queue_next(struct upload_queue *queue, struct history *history,
                                      struct interval *interval, uint64_t *expired)
{
    drop_expired(queue, history, expired);
    /* A retry that fails yields to a new interval, so that bad ones cannot hold good ones up. */
    struct queue_entry *due = find_ready(queue, true);
    struct queue_entry *entry = find_ready(queue, false) ?: queue->faults ? NULL : due;
    if (!entry)
        entry = begin_next(queue, history, expired) ?: due;
    if (!entry && queue->entries->len)
        entry = entry_at(queue, (unsigned)(queue->faults % queue->entries->len));
    return entry && is_kept(history, entry, interval) ? entry : NULL;
}

bool upload_queue_is_stuck(const struct upload_queue *queue, struct history *history)
{
    return !find_ready(queue, false) && !find_ready(queue, true) &&
           !history_count_from(history, queue->next_sequence);
}

/* The server's limit may have been raised, or the next samples may be smaller. */
static void grow_requests(struct upload_queue *queue)
{
    queue->max_samples = MIN(MAX_SAMPLES, queue->max_samples * 2);
}

static void settle(struct upload_queue *queue, struct queue_entry *entry, uint32_t count,
                   uint32_t total)
{
    entry->samples_done += count;
    entry->requests_done++;
    entry->strikes = 0;
    entry->set_aside = false;
    bool finished = entry->samples_done >= total;
    if (finished || entry->requests_done % REQUESTS_BEFORE_GROWING == 0)
        grow_requests(queue);
    if (finished)
        g_array_remove_index(queue->entries, (unsigned)(entry - entry_at(queue, 0)));
}

/* True if the entry has now failed too often while others got through. */
static bool set_aside(struct upload_queue *queue, struct queue_entry *entry, enum reply_kind reply)
{
    /* Days of these follow a long outage, and their cause is not in doubt. */
    uint32_t strikes = reply == REPLY_OUT_OF_DATE ? MAX_STRIKES : 1;
    bool others_pass = entry->set_aside && entry->accepted_then < queue->accepted;
    entry->strikes += others_pass ? strikes : 0;
    entry->set_aside = true;
    entry->accepted_then = queue->accepted;
    /* One sample that is too large says nothing of how many of the others fit. */
    if (reply == REPLY_TOO_LARGE && !queue->faults)
        queue->max_samples = MAX_SAMPLES;
    queue->faults++;
    return others_pass && entry->strikes >= MAX_STRIKES;
}

enum reply_kind upload_queue_update(struct upload_queue *queue, struct queue_entry *entry,
                                    enum reply_kind reply, uint32_t count, uint32_t total)
{
    if (reply == REPLY_UNAVAILABLE)
        return reply;
    if (reply == REPLY_TOO_LARGE && count > 1) {
        queue->max_samples = (count + 1) / 2;
        return reply;
    }
    if (reply != REPLY_ACCEPTED && reply != REPLY_REJECTED) {
        if (!set_aside(queue, entry, reply))
            return reply == REPLY_SERVER_ERROR ? reply : REPLY_REFUSED;
        reply = REPLY_REJECTED;
    }
    /* An empty interval needs no request, and so says nothing about the server. */
    if (reply == REPLY_ACCEPTED && count) {
        queue->accepted++;
        queue->faults = 0;
    }
    settle(queue, entry, count, total);
    return reply;
}
