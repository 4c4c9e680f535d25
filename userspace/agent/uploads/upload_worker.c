#include "agent/uploads/upload_worker.h"

#include "agent/uploads/http.h"
#include "base/times.h"
#include "profile/capture.h"

#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

/* The access, the labels, then the other fields of struct payload_request. */
#define ORDER_TYPE "(a{sv}a{ss}uuutut)"
#define MAX_ORDER_BYTES (8 << 20)
#define MAX_RETRY_AFTER_MS HOUR_MS

static struct profile *read_interval(int fd, const struct payload_request *request, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (!file)
        return NULL;
    struct profile *interval = capture_decode(g_mapped_file_get_contents(file) ?: "",
                                              g_mapped_file_get_length(file), NULL, error);
    if (interval)
        payload_prepare(interval, request);
    return interval;
}

static void post(struct http *http, GVariant *access, enum store_kind kind,
                 const struct payload *payload, struct receipt *receipt)
{
    struct http_reply reply = http_post(http, access, payload);
    g_autofree char *said = NULL;
    receipt->reply = reply_classify(kind, &reply, &said);
    g_string_free(reply.body, true);
    receipt->status = reply.status;
    receipt->retry_after_ms = reply.retry_after_ms;
    receipt->sample_count = payload->sample_count;
    receipt->sent_bytes = reply.status ? g_bytes_get_size(payload->body) : 0;
    g_autofree char *reason = http_censor(access, said);
    g_strlcpy(receipt->reason, g_strstrip(reason), sizeof(receipt->reason));
}

/* An interval that takes several requests is read once, and keeps the size of part that fitted. */
struct held_interval {
    ino_t inode;
    struct profile *prepared; /* NULL between intervals */
    uint32_t fitting_samples;
};

static void send_part(struct http *http, GVariant *access, struct payload_request *request,
                      struct held_interval *held, struct receipt *receipt)
{
    receipt->sample_total = held->prepared->samples->len;
    if (request->first_sample >= receipt->sample_total)
        return;
    request->max_samples = MIN(request->max_samples, held->fitting_samples);
    struct payload payload = payload_encode(held->prepared, request);
    bool had_room = payload.plain_bytes < request->max_bytes / 2;
    if (!payload.ends_run)
        held->fitting_samples = payload.sample_count * (had_room ? 2 : 1);
    post(http, access, request->kind, &payload, receipt);
    payload_clear(&payload);
}

static bool hold(struct held_interval *held, int capture, const struct payload_request *request,
                 GError **error)
{
    struct stat file;
    if (fstat(capture, &file) != 0)
        return fail_errno(error, "cannot read the interval");
    if (held->prepared && held->inode == file.st_ino)
        return true;
    g_clear_pointer(&held->prepared, profile_free);
    *held = (struct held_interval){file.st_ino, read_interval(capture, request, error), UINT32_MAX};
    return held->prepared != NULL;
}

static struct receipt deliver(struct http *http, struct held_interval *held, GBytes *message,
                              int capture)
{
    g_autoptr(GVariant) order = g_variant_new_from_bytes(G_VARIANT_TYPE(ORDER_TYPE), message, true);
    g_autoptr(GVariant) access = NULL;
    g_autoptr(GVariantIter) pairs = NULL;
    g_autoptr(GTree) labels = g_tree_new((GCompareFunc)strcmp);
    struct payload_request request = {.labels = labels};
    g_variant_get(order, "(@a{sv}a{ss}uuutut)", &access, &pairs, &request.kind,
                  &request.first_sample, &request.max_samples, &request.max_bytes,
                  &request.earlier_parts, &request.dropped_labels);
    for (char *name, *value; g_variant_iter_next(pairs, "{&s&s}", &name, &value);)
        g_tree_insert(labels, name, value);

    g_autoptr(GError) error = NULL;
    struct receipt receipt = {.reply = REPLY_ACCEPTED};
    if (hold(held, capture, &request, &error)) {
        send_part(http, access, &request, held, &receipt);
    } else {
        receipt.reply = REPLY_REJECTED;
        g_strlcpy(receipt.reason, error->message, sizeof(receipt.reason));
    }
    if (receipt.reply != REPLY_ACCEPTED ||
        request.first_sample + receipt.sample_count >= receipt.sample_total)
        g_clear_pointer(&held->prepared, profile_free);
    return receipt;
}

/* Ends only with the process. */
static bool serve(struct channel *parent, GError **error)
{
    autoptr(http) http = http_open(error);
    struct held_interval held = {0};
    while (http) {
        autofd int capture = -1;
        g_autoptr(GBytes) order = channel_receive(parent, MAX_ORDER_BYTES, &capture, error);
        if (!order)
            break;
        struct receipt receipt = deliver(http, &held, order, capture);
        if (!channel_send(parent, &receipt, sizeof(receipt), -1, error))
            break;
        malloc_trim(0);
    }
    return false;
}

struct channel *upload_worker_start(GError **error)
{
    struct worker_limits limits = {.memory_bytes = 1 << 30, .reply_seconds = 5, .network = true};
    return worker_start(serve, &limits, error);
}

static gboolean add_pair(void *name, void *value, void *pairs)
{
    g_variant_builder_add(pairs, "{ss}", name, value);
    return false;
}

bool upload_worker_dispatch(struct channel *worker, const struct destination *destination,
                            const struct payload_request *request, int capture, GError **error)
{
    g_autoptr(GVariantDict) access = g_variant_dict_new(NULL);
    if (!destination_describe(destination, access, error))
        return false;
    g_autoptr(GVariantBuilder) pairs = g_variant_builder_new(G_VARIANT_TYPE("a{ss}"));
    g_tree_foreach(request->labels, add_pair, pairs);
    g_autoptr(GVariant) order =
        g_variant_new("(@a{sv}a{ss}uuutut)", g_variant_dict_end(access), pairs, request->kind,
                      request->first_sample, request->max_samples, request->max_bytes,
                      request->earlier_parts, request->dropped_labels);
    return channel_send(worker, g_variant_get_data(order), g_variant_get_size(order), capture,
                        error);
}

bool upload_worker_receipt(struct channel *worker, struct receipt *receipt, GError **error)
{
    g_autoptr(GBytes) message = channel_receive(worker, sizeof(*receipt), NULL, error);
    if (!message)
        return false;
    if (g_bytes_get_size(message) != sizeof(*receipt))
        return fail(error, "the upload worker's answer is malformed");
    *receipt = *(const struct receipt *)g_bytes_get_data(message, NULL);
    receipt->reply = MIN(receipt->reply, REPLY_UNAVAILABLE);
    receipt->sample_count = MIN(receipt->sample_count, UINT16_MAX);
    receipt->retry_after_ms = CLAMP(receipt->retry_after_ms, 0, MAX_RETRY_AFTER_MS);
    receipt->reason[sizeof(receipt->reason) - 1] = '\0';
    return true;
}
