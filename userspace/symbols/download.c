#include "symbols/download.h"

#include "binaries/cache.h"
#include "sandbox/library.h"

#include <elfutils/debuginfod.h>
#include <stdlib.h>

#define LIBRARY "libdebuginfod.so.1"
#define MAX_URL_BYTES 4096
#define DOWNLOAD_SECONDS 1800
/* libdebuginfod gives up on a server that sends under 100 KiB in this time. */
#define STALL_SECONDS 30

struct request {
    struct build_id build_id;
    uint64_t wants_binary; /* rather than its debug file */
};

/* The worker sends percentages, then an empty message with the file, if the server has one. */
static struct channel *parent_channel;

static int on_progress(G_GNUC_UNUSED debuginfod_client *client, long done, long total)
{
    static uint32_t sent;
    uint32_t percent = total > 0 ? (uint32_t)(done * 100 / total) : 0;
    if (percent == sent)
        return 0;
    sent = percent;
    return !channel_send(parent_channel, &percent, sizeof percent, -1, NULL);
}

static bool configure(struct channel *parent, GError **error)
{
    int folder; /* stays open */
    g_autoptr(GBytes) url = channel_receive(parent, MAX_URL_BYTES, &folder, error);
    if (!url)
        return false;
    /* The cache above that folder is closed to this worker's user. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", folder);
    g_autofree char *max_size = g_strdup_printf("%llu", UNPACKED_MAX_BYTES);
    setenv("DEBUGINFOD_URLS", g_bytes_get_data(url, NULL), true);
    setenv("DEBUGINFOD_CACHE_PATH", path, true);
    setenv("DEBUGINFOD_MAXSIZE", max_size, true);
    setenv("DEBUGINFOD_TIMEOUT", G_STRINGIFY(STALL_SECONDS), true);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", true);
    return true;
}

#define FUNCTIONS(X)    \
    X(debuginfod_begin) \
    X(debuginfod_set_progressfn) X(debuginfod_find_debuginfo) X(debuginfod_find_executable)

static bool download_main(struct channel *parent, GError **error)
{
    if (!configure(parent, error))
        return false;
    struct {
        FUNCTIONS(LIBRARY_POINTER)
    } library;
    if (!library_load(LIBRARY, (const char *[]){FUNCTIONS(LIBRARY_NAME) NULL}, &library, NULL))
        return fail(error, "cannot load " LIBRARY ": install libdebuginfod1");
    debuginfod_client *client = library.debuginfod_begin();
    if (!client)
        return fail(error, "cannot start libdebuginfod");
    parent_channel = parent;
    library.debuginfod_set_progressfn(client, on_progress);

    for (;;) {
        g_autoptr(GBytes) message = channel_receive(parent, sizeof(struct request), NULL, error);
        if (!message)
            return false;
        const struct request *request = g_bytes_get_data(message, NULL);
        autofd int fd = (request->wants_binary ? library.debuginfod_find_executable
                                               : library.debuginfod_find_debuginfo)(
            client, (const unsigned char *)request->build_id.hex, 0, NULL);
        if (fd < 0 && fd != -ENOENT)
            return fail(error, "%s", g_strerror(-fd));
        if (!channel_send(parent, "", 0, MAX(fd, -1), error))
            return false;
    }
}

static bool start_downloader(struct symbol_run *run, GError **error)
{
    static const struct worker_limits limits = {512 << 20, STALL_SECONDS, .network = true,
                                                .writes_files = true};
    /* The library remembers what a server lacked, so each server has its own folder. */
    const char *url = run->options->debuginfod_url;
    g_autofree char *name = g_strdup_printf("debuginfod-%08x", g_str_hash(url));
    autofd int folder = cache_open_folder(run_cache(run), name, worker_user());
    if (folder < 0)
        return fail_errno(error, "cannot make a folder in the cache");
    run->downloader = worker_start(download_main, &limits, error);
    return run->downloader && channel_send(run->downloader, url, strlen(url) + 1, folder, error);
}

static bool fetch(struct symbol_run *run, const struct request *request, int *fd, GError **error)
{
    if ((!run->downloader && !start_downloader(run, error)) ||
        !channel_send(run->downloader, request, sizeof *request, -1, error))
        return false;
    struct patience patience = {(int64_t)DOWNLOAD_SECONDS * G_USEC_PER_SEC, true};
    run->activity = request->wants_binary ? "downloading it" : "downloading its debug file";
    for (run->percent = 0;; fd_clear(fd)) {
        g_autoptr(GBytes) reply =
            run_receive(run, run->downloader, sizeof run->percent, fd, &patience, error);
        if (!reply || g_bytes_get_size(reply) == 0)
            return reply != NULL;
        memcpy(&run->percent, g_bytes_get_data(reply, NULL), g_bytes_get_size(reply));
    }
}

static int download(struct symbol_run *run, const struct request *request)
{
    if (!run->options->debuginfod_url || run->downloads_failed || run_is_cancelled(run))
        return -1;
    int fd = -1;
    g_autoptr(GError) error = NULL;
    if (fetch(run, request, &fd, &error))
        return fd;
    run->downloads_failed = true;
    g_clear_pointer(&run->downloader, channel_close);
    /* The URL is left out, since it may hold a password. */
    if (!run_is_cancelled(run))
        run_report_setback(run, NULL, "no downloads from the debuginfod server: %s",
                           error->message);
    return -1;
}

int download_debug_file(struct symbol_run *run, const struct build_id *build_id)
{
    return download(run, &(struct request){*build_id, false});
}

int download_binary(struct symbol_run *run, const struct build_id *build_id)
{
    return download(run, &(struct request){*build_id, true});
}
