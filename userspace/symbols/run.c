#include "symbols/run.h"

#include "base/memory.h"
#include "base/shortage.h"
#include "base/text.h"
#include "binaries/cache.h"

#include <poll.h>
#include <string.h>

#define TICK_MS 100
#define FIRST_DRAW_US 500000
#define MAX_SETBACKS 16384

struct symbol_run *symbol_run_new(const struct symbolize_options *options)
{
    struct symbol_run *run = g_new0(struct symbol_run, 1);
    run->options = options;
    run->next_draw_us = g_get_monotonic_time() + FIRST_DRAW_US;
    return run;
}

void run_erase_progress(struct symbol_run *run)
{
    if (run->drawn)
        fputs("\r\033[K", stderr);
    run->drawn = false;
}

void symbol_run_free(struct symbol_run *run)
{
    run_erase_progress(run);
    g_clear_pointer(&run->downloader, channel_close);
    g_clear_pointer(&run->catalog, g_array_unref);
    g_clear_pointer(&run->cache, cache_close);
    g_free(run->subject);
    g_free(run);
}

struct cache *run_cache(struct symbol_run *run)
{
    return run->cache = run->cache ?: cache_open(run->options->cache_dir);
}

uint64_t run_memory_bytes(const struct symbol_run *run)
{
    uint64_t wanted = run->options->memory_bytes ?: SYMBOLIZE_DEFAULT_MEMORY_BYTES;
    uint64_t affordable = worker_memory_ration() / 2;
    return MIN(wanted, MAX(affordable, SYMBOLIZE_MIN_MEMORY_BYTES));
}

bool run_is_cancelled(const struct symbol_run *run)
{
    return run->heap_is_full || (run->options->cancelled && *run->options->cancelled);
}

static void draw_progress(struct symbol_run *run, int64_t now_us)
{
    if (!run->options->show_progress || now_us < run->next_draw_us)
        return;
    run->next_draw_us = now_us + TICK_MS * 1000L;
    run->drawn = true;
    g_autofree char *name = g_path_get_basename(run->subject ?: "");
    g_autofree char *shown = text_printable(name);
    g_autofree char *short_name = g_utf8_substring(shown, 0, MIN(g_utf8_strlen(shown, -1), 24));
    fprintf(stderr, "\r%s: %s, %u%%%s\033[K", short_name, run->activity, MIN(run->percent, 100),
            run->options->cancelled ? " (Ctrl-C skips)" : "");
}

static void watch_heap(struct symbol_run *run)
{
    uint64_t most_bytes = run->options->heap_bytes;
    if (!most_bytes || run->heap_is_full || run->options->names_only ||
        memory_heap_bytes() <= most_bytes)
        return;
    run->heap_is_full = true;
    run_report_setback(run, NULL,
                       "memory is short, so the remaining frames get names but no lines; `unspool "
                       "symbolize` adds them");
}

GBytes *run_receive(struct symbol_run *run, struct channel *worker, size_t max_size, int *fd,
                    struct patience *patience, GError **error)
{
    watch_heap(run);
    int64_t then_us = g_get_monotonic_time();
    while (patience->left_us > 0 && !(patience->until_cancelled && run_is_cancelled(run))) {
        int ready = poll(&(struct pollfd){channel_poll_fd(worker), POLLIN, 0}, 1, TICK_MS);
        int64_t now_us = g_get_monotonic_time();
        /* Time for which we were stopped or frozen is not the worker's. */
        patience->left_us -= MIN(now_us - then_us, G_USEC_PER_SEC);
        then_us = now_us;
        draw_progress(run, now_us);
        if (ready > 0)
            return channel_receive(worker, max_size, fd, error);
    }
    error_set(error, UNSPOOL_ERROR_FAILED, "%s",
              patience->left_us > 0 ? "interrupted" : "it took too long");
    return NULL;
}

static GMutex setbacks_lock;
static GHashTable *setbacks;

static void *setback_digest(const char *key)
{
    return GSIZE_TO_POINTER(XXH3_64bits(key, strlen(key)));
}

bool setback_is_known(const char *key)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&setbacks_lock);
    return setbacks && g_hash_table_contains(setbacks, setback_digest(key));
}

bool setback_remember(const char *key)
{
    if (shortage_met())
        return false;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&setbacks_lock);
    setbacks = setbacks ?: g_hash_table_new(NULL, NULL);
    if (g_hash_table_size(setbacks) >= MAX_SETBACKS)
        g_hash_table_remove_all(setbacks);
    return g_hash_table_add(setbacks, setback_digest(key));
}

void run_report_setback(struct symbol_run *run, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (setback_remember(key ?: message)) {
        run_erase_progress(run);
        notice("%s", message);
    }
}
