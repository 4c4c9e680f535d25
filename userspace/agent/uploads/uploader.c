#include "agent/uploads/uploader.h"

#include "agent/uploads/upload_queue.h"
#include "agent/uploads/upload_worker.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/times.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* A new destination gets this much of the past, which is as far back as Pyroscope accepts. */
#define BACKFILL_MS HOUR_MS
#define REPEAT_COMPLAINT_MS (10 * MINUTE_MS)
#define NEVER INT64_MAX
/* On disk. In a worker's memory it is some ten times as large. */
#define LARGE_INTERVAL_BYTES (256 << 10)

struct uploader {
    const struct destination *destination;
    const struct config *config;
    struct history *history;
    GThread *thread;
    int bell;
    _Atomic int64_t end_ms; /* on the steady clock */

    /* The thread's own. */
    struct channel *worker;
    struct upload_queue queue;
    char *progress_path;
    uint64_t queued_for; /* the sequence of the last interval that it sought the turn for */
    bool has_turn;
    unsigned failures; /* in a row */
    int complaint_status;
    int64_t complaint_ms; /* 0 while all is well */

    GMutex mutex; /* over what follows */
    struct upload_totals totals;
    uint64_t next_sequence, entry_count;
};

/* Waits for @fd, the bell or @until_ms, but not past the uploader's end. True if @fd is ready. */
static bool wait_once(struct uploader *uploader, int fd, int64_t until_ms)
{
    int64_t left_ms = MIN(until_ms, uploader->end_ms) - times_steady_ms();
    struct pollfd events[] = {{fd, POLLIN, 0}, {uploader->bell, POLLIN, 0}};
    poll(events, G_N_ELEMENTS(events), (int)CLAMP(left_ms, 0, INT_MAX));
    eventfd_read(uploader->bell, &(eventfd_t){0});
    return events[0].revents;
}

/* An eventfd that is readable while no uploader has the turn. */
static int turn_fd(void)
{
    static gsize fd;
    if (g_once_init_enter(&fd))
        g_once_init_leave(&fd, (gsize)eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
    return (int)fd;
}

static void end_turn(struct uploader *uploader)
{
    if (uploader->has_turn)
        eventfd_write(turn_fd(), 1);
    uploader->has_turn = false;
}

/* Waits once for each interval, and for no more than half of what is left of its own time. */
static void await_turn(struct uploader *uploader, const struct interval *interval)
{
    if (interval->sequence == uploader->queued_for)
        return;
    end_turn(uploader);
    uploader->queued_for = interval->sequence;
    int64_t since_ms = times_steady_ms();
    while (interval->disk_bytes >= LARGE_INTERVAL_BYTES && !uploader->has_turn) {
        int64_t until_ms =
            since_ms + MIN(uploader->config->interval_ms / 4, (uploader->end_ms - since_ms) / 2);
        if (times_steady_ms() >= until_ms)
            break;
        uploader->has_turn = wait_once(uploader, turn_fd(), until_ms) &&
                             eventfd_read(turn_fd(), &(eventfd_t){0}) == 0;
    }
}

static bool await_worker(struct uploader *uploader, GError **error)
{
    int64_t until_ms = times_steady_ms() + uploader->destination->timeout_ms + MINUTE_MS;
    while (times_steady_ms() < MIN(until_ms, uploader->end_ms))
        if (wait_once(uploader, channel_poll_fd(uploader->worker), until_ms))
            return true;
    return fail(error, "there was no answer in time");
}

static bool consult_worker(struct uploader *uploader, const struct queue_entry *entry, int capture,
                           struct receipt *receipt, GError **error)
{
    struct payload_request request = {
        .kind = uploader->destination->kind,
        .labels = uploader->config->labels,
        .first_sample = entry->samples_done,
        .max_samples = uploader->queue.max_samples,
        .max_bytes = uploader->destination->request_bytes,
        .earlier_parts = entry->requests_done,
        .dropped_labels = uploader->config->dropped_labels,
    };
    return (uploader->worker || (uploader->worker = upload_worker_start(error))) &&
           upload_worker_dispatch(uploader->worker, uploader->destination, &request, capture,
                                  error) &&
           await_worker(uploader, error) && upload_worker_receipt(uploader->worker, receipt, error);
}

static struct receipt send_part(struct uploader *uploader, const struct queue_entry *entry,
                                const struct interval *interval)
{
    struct receipt receipt;
    g_autoptr(GError) error = NULL;
    g_autofree char *path = interval_path(history_folder(uploader->history), interval);
    autofd int capture = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (capture < 0) {
        receipt = (struct receipt){.reply = errno == ENOENT ? REPLY_REJECTED : REPLY_SERVER_ERROR};
        error_set_errno(&error, "cannot read %s", path);
    } else if (!consult_worker(uploader, entry, capture, &receipt, &error)) {
        /* The worker may have died of this very interval. */
        receipt = (struct receipt){.reply = REPLY_SERVER_ERROR};
        g_clear_pointer(&uploader->worker, channel_close);
    }
    if (error)
        g_strlcpy(receipt.reason, error->message, sizeof(receipt.reason));
    return receipt;
}

/* An outage is one line in the log, and one more now and then, not one for each attempt. */
static void report(struct uploader *uploader, const struct receipt *receipt,
                   const struct interval *interval)
{
    const char *name = uploader->destination->name;
    if (receipt->reply == REPLY_TOO_LARGE || (receipt->reply == REPLY_ACCEPTED && !receipt->status))
        return;
    if (receipt->reply == REPLY_ACCEPTED) {
        if (uploader->complaint_ms)
            notice("upload to %s works again", name);
        uploader->complaint_ms = 0;
        return;
    }
    int status = receipt->reply == REPLY_REJECTED ? -1 - receipt->status : receipt->status;
    if (uploader->complaint_ms && status == uploader->complaint_status &&
        times_steady_ms() < uploader->complaint_ms + REPEAT_COMPLAINT_MS)
        return;
    uploader->complaint_ms = times_steady_ms();
    uploader->complaint_status = status;

    g_autofree char *prefix =
        receipt->status ? g_strdup_printf("HTTP %d ", receipt->status) : g_strdup("");
    g_autofree char *start = times_format(interval->start_ms);
    if (receipt->reply == REPLY_REJECTED)
        notice("upload to %s skips samples from %s: %s%s", name, start, prefix, receipt->reason);
    else
        notice("upload to %s failed, and will be tried again: %s%s", name, prefix, receipt->reason);
}

static void publish(struct uploader *uploader, struct upload_totals more)
{
    LOCK_SCOPE(&uploader->mutex);
    uploader->totals.expired += more.expired;
    uploader->totals.accepted += more.accepted;
    uploader->totals.rejected += more.rejected;
    uploader->totals.failed += more.failed;
    uploader->totals.sent_bytes += more.sent_bytes;
    uploader->next_sequence = uploader->queue.next_sequence;
    uploader->entry_count = uploader->queue.entries->len;
}

/* If this fails, as on a full disk, the worst is that a restart sends some samples again. */
static void save_progress(const struct uploader *uploader)
{
    g_autofree char *text = upload_queue_format(&uploader->queue);
    g_autofree char *draft = g_strconcat(uploader->progress_path, ".new", NULL);
    if (g_file_set_contents_full(draft, text, -1, G_FILE_SET_CONTENTS_DURABLE, 0600, NULL))
        rename(draft, uploader->progress_path);
}

static void load_progress(struct uploader *uploader)
{
    g_autofree char *text = NULL;
    g_file_get_contents(uploader->progress_path, &text, NULL, NULL);
    uint64_t recent = history_rewind(uploader->history, BACKFILL_MS);
    if (!upload_queue_init(&uploader->queue, text, recent) && text)
        notice("%s is damaged; sending the last hour again", uploader->progress_path);
    /* Someone has deleted the intervals, and so their numbers start again. */
    if (uploader->queue.next_sequence > history_rewind(uploader->history, 0)) {
        upload_queue_clear(&uploader->queue);
        upload_queue_init(&uploader->queue, NULL, recent);
    }
    save_progress(uploader);
    publish(uploader, (struct upload_totals){0});
}

/* Random, so that a fleet that lost its server at one moment does not return at one moment. */
static int64_t backoff_ms(const struct uploader *uploader, int64_t retry_after_ms)
{
    int64_t longest_ms = CLAMP(2 * uploader->config->interval_ms, SECOND_MS, 2 * MINUTE_MS);
    int64_t delay_ms = MIN(longest_ms, (longest_ms / 64) << MIN(uploader->failures - 1, 6));
    return retry_after_ms + (int64_t)((double)delay_ms * g_random_double_range(0.5, 1));
}

/*
 * Even a backlog goes at a pace that spares this machine and the server. The parts of an interval
 * share one rest, since a node can have a hundred services.
 */
static int64_t pace_ms(const struct uploader *uploader, const struct receipt *receipt)
{
    int64_t rest_ms = MIN(uploader->config->interval_ms / 100, 200);
    bool is_part =
        receipt->reply == REPLY_ACCEPTED && receipt->sample_count < receipt->sample_total;
    return is_part ? rest_ms * receipt->sample_count / receipt->sample_total : rest_ms;
}

/* Makes one request. Returns how long to rest afterwards, or NEVER if there is nothing to send. */
static int64_t step(struct uploader *uploader)
{
    struct interval interval;
    uint64_t expired = 0;
    struct queue_entry *entry =
        upload_queue_next(&uploader->queue, uploader->history, &interval, &expired);
    publish(uploader, (struct upload_totals){.expired = expired});
    if (!entry) {
        end_turn(uploader);
        return NEVER;
    }

    await_turn(uploader, &interval);
    struct receipt receipt = send_part(uploader, entry, &interval);
    /* Its worker has then let the interval go. */
    if (receipt.reply != REPLY_ACCEPTED ||
        entry->samples_done + receipt.sample_count >= receipt.sample_total)
        end_turn(uploader);
    receipt.reply = upload_queue_update(&uploader->queue, entry, receipt.reply,
                                        receipt.sample_count, receipt.sample_total);
    bool settled = receipt.reply == REPLY_ACCEPTED || receipt.reply == REPLY_REJECTED;
    if (settled)
        save_progress(uploader);
    publish(uploader, (struct upload_totals){
                          .accepted = receipt.reply == REPLY_ACCEPTED && receipt.status,
                          .rejected = receipt.reply == REPLY_REJECTED,
                          .failed = !settled,
                          .sent_bytes = receipt.sent_bytes,
                      });
    report(uploader, &receipt, &interval);

    /* A server that refuses is not overloaded, and may take what it has not seen yet. */
    bool goes_on = settled || receipt.reply == REPLY_TOO_LARGE ||
                   (receipt.reply == REPLY_REFUSED && !receipt.retry_after_ms &&
                    !upload_queue_is_stuck(&uploader->queue, uploader->history));
    if (!goes_on)
        uploader->failures++;
    else if (settled)
        uploader->failures = 0;
    return goes_on ? pace_ms(uploader, &receipt) : backoff_ms(uploader, receipt.retry_after_ms);
}

static void *run(void *context)
{
    struct uploader *uploader = context;
    while (times_steady_ms() < uploader->end_ms) {
        bool finishing = uploader->end_ms != NEVER;
        int64_t rest_ms = step(uploader);
        if (rest_ms == NEVER && finishing)
            break;
        if (rest_ms == NEVER) {
            wait_once(uploader, -1, uploader->end_ms == NEVER ? NEVER : 0);
            continue;
        }
        int64_t until_ms = times_steady_ms() + rest_ms;
        while (uploader->end_ms == NEVER && times_steady_ms() < until_ms)
            wait_once(uploader, -1, until_ms);
        if (uploader->failures && uploader->end_ms != NEVER)
            break;
    }
    end_turn(uploader);
    return NULL;
}

struct uploader *uploader_start(const struct destination *destination, const struct config *config,
                                struct history *history)
{
    struct uploader *uploader = g_new0(struct uploader, 1);
    uploader->destination = destination;
    uploader->config = config;
    uploader->history = history;
    uploader->end_ms = NEVER;
    uploader->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    uploader->progress_path =
        g_build_filename(history_folder(history), "uploads", destination->name, NULL);
    g_mutex_init(&uploader->mutex);
    load_progress(uploader);
    uploader_wake(uploader);
    return uploader;
}

void uploader_wake(struct uploader *uploader)
{
    g_autoptr(GError) error = NULL;
    if (uploader->thread)
        eventfd_write(uploader->bell, 1);
    else if (!(uploader->thread = thread_start("upload", run, uploader, &error)))
        notice("uploads to %s must wait: %s", uploader->destination->name, error->message);
}

void uploader_finish(struct uploader *uploader, int64_t grace_ms)
{
    uploader->end_ms = times_steady_ms() + grace_ms;
    uploader_wake(uploader);
}

void uploader_close(struct uploader *uploader)
{
    g_clear_pointer(&uploader->thread, g_thread_join);
    g_clear_pointer(&uploader->worker, channel_close);
    upload_queue_clear(&uploader->queue);
    g_mutex_clear(&uploader->mutex);
    fd_clear(&uploader->bell);
    g_free(uploader->progress_path);
    g_free(uploader);
}

struct upload_totals uploader_totals(struct uploader *uploader)
{
    LOCK_SCOPE(&uploader->mutex);
    uploader->totals.backlog =
        uploader->entry_count + history_count_from(uploader->history, uploader->next_sequence);
    return uploader->totals;
}
