#include "agent/metrics/exporter.h"

#include "base/text.h"
#include "base/times.h"
#include "sandbox/library.h"
#include "sandbox/worker.h"

#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>

#define MAX_CONNECTIONS 256
/* Or any pod could crowd out kubelet's health check, and so have the agent restarted. */
#define MAX_CONNECTIONS_PER_ADDRESS 32
#define IDLE_SECONDS 10
#define MAX_METRICS_BYTES (1 << 20)
#define PATIENCE_MS 1000
/* More than the patience, so that a short job fails no health check. */
#define STALLED_MS 2000
/* However hard we are scraped, the agent is asked no more often than this. */
#define FRESH_MS 100

/* clang-format off */
#define MHD_FUNCTIONS(X) \
    X(MHD_start_daemon) X(MHD_run_wait) X(MHD_create_response_from_buffer) \
    X(MHD_add_response_header) X(MHD_queue_response) X(MHD_destroy_response)
/* clang-format on */

static struct {
    MHD_FUNCTIONS(LIBRARY_POINTER)
} mhd;

struct exporter {
    int listener;
    struct channel *worker; /* NULL after it failed */
};

struct server {
    struct channel *agent;
    GBytes *metrics;
    int64_t asked_ms, received_ms;
    bool asked;
};

static void collect_answer(struct server *server, int patience_ms)
{
    struct pollfd answer = {.fd = channel_poll_fd(server->agent), .events = POLLIN};
    if (!server->asked || poll(&answer, 1, patience_ms) <= 0)
        return;
    g_clear_pointer(&server->metrics, g_bytes_unref);
    server->metrics = channel_receive(server->agent, MAX_METRICS_BYTES, NULL, NULL);
    server->asked = false;
}

static void refresh(struct server *server)
{
    collect_answer(server, 0);
    if (server->asked || times_steady_ms() < server->received_ms + FRESH_MS)
        return;
    server->asked_ms = times_steady_ms();
    server->asked = channel_send(server->agent, "", 0, -1, NULL);
    collect_answer(server, server->metrics ? PATIENCE_MS : IDLE_SECONDS * 1000);
    server->received_ms = times_steady_ms();
}

/* The agent answers between its other jobs, so a question stays open for as long as one lasts. */
static bool is_stalled(struct server *server)
{
    refresh(server);
    return server->asked && times_steady_ms() - server->asked_ms > STALLED_MS;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response =
        mhd.MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    mhd.MHD_add_response_header(response, "Content-Type",
                                "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = mhd.MHD_queue_response(connection, status, response);
    mhd.MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, G_GNUC_UNUSED const char *version,
                              G_GNUC_UNUSED const char *body, G_GNUC_UNUSED size_t *body_size,
                              G_GNUC_UNUSED void **state)
{
    struct server *server = context;
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        return respond(connection, MHD_HTTP_NOT_IMPLEMENTED, "Use GET.\n");
    if (g_str_equal(path, "/healthz"))
        return is_stalled(server) ? respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                                            "The agent is busy or stuck.\n")
                                  : respond(connection, MHD_HTTP_OK, "ok\n");
    if (!g_str_equal(path, "/metrics"))
        return respond(connection, MHD_HTTP_NOT_FOUND, "See /metrics.\n");
    refresh(server);
    if (!server->metrics)
        return respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The agent is busy.\n");
    return respond(connection, MHD_HTTP_OK, g_bytes_get_data(server->metrics, NULL));
}

static bool serve(struct channel *agent, GError **error)
{
    int listener;
    g_autoptr(GBytes) greeting = channel_receive(agent, 0, &listener, error);
    const char *names[] = {MHD_FUNCTIONS(LIBRARY_NAME) NULL};
    if (!greeting || !library_load("libmicrohttpd.so.12", names, &mhd, error))
        return false;
    struct server server = {.agent = agent};
    struct MHD_Daemon *daemon = mhd.MHD_start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, handle, &server, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_ADDRESS, MHD_OPTION_END);
    if (daemon && channel_send(agent, "", 0, -1, NULL))
        while (mhd.MHD_run_wait(daemon, -1) == MHD_YES)
            continue;
    return fail_errno(error, "the HTTP server failed");
}

static bool start_worker(struct exporter *exporter, GError **error)
{
    struct worker_limits limits = {.memory_bytes = 64 << 20, .reply_seconds = 20, .network = true};
    autoptr(channel) worker = worker_start(serve, &limits, error);
    if (!worker || !channel_send(worker, "", 0, exporter->listener, error))
        return false;
    g_autoptr(GBytes) ready = channel_receive(worker, 0, NULL, error);
    exporter->worker = ready ? g_steal_pointer(&worker) : NULL;
    return ready != NULL;
}

static bool listen_on(struct exporter *exporter, const char *address, uint16_t port, GError **error)
{
    g_autofree char *service = g_strdup_printf("%u", port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV}, *found;
    int cause = getaddrinfo(address, service, &hints, &found);
    if (cause != 0)
        return fail(error, "%s", gai_strerror(cause));
    int fd = exporter->listener =
        socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listening =
        fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, MAX_CONNECTIONS) == 0;
    freeaddrinfo(found);
    return listening || fail(error, "%s", g_strerror(errno));
}

struct exporter *exporter_open(const char *address, uint16_t port, GError **error)
{
    autoptr(exporter) exporter = g_new(struct exporter, 1);
    *exporter = (struct exporter){.listener = -1};
    if (listen_on(exporter, address, port, error) && start_worker(exporter, error))
        return g_steal_pointer(&exporter);
    g_prefix_error(error, "cannot serve metrics on %s port %u: ", address, port);
    return NULL;
}

void exporter_close(struct exporter *exporter)
{
    /* This frees the port at once, though the worker's copy of the socket lives a moment more. */
    shutdown(exporter->listener, SHUT_RDWR);
    g_clear_pointer(&exporter->worker, channel_close);
    fd_clear(&exporter->listener);
    g_free(exporter);
}

int exporter_poll_fd(const struct exporter *exporter)
{
    return exporter->worker ? channel_poll_fd(exporter->worker) : -1;
}

void exporter_answer(struct exporter *exporter, const GString *metrics)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) question = channel_receive(exporter->worker, 0, NULL, &error);
    if (question && channel_send(exporter->worker, metrics->str, metrics->len, -1, &error))
        return;
    notice("metrics will be back after this interval: %s", error->message);
    g_clear_pointer(&exporter->worker, channel_close);
}

void exporter_revive(struct exporter *exporter)
{
    if (!exporter->worker)
        start_worker(exporter, NULL);
}
