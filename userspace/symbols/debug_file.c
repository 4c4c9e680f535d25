#include "symbols/debug_file.h"

#include "binaries/cache.h"
#include "binaries/guarded.h"
#include "binaries/mounts.h"
#include "symbols/rss_limit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define CACHE_KIND "unpacked"
#define UNPACK_SECONDS 30
/* Beyond those, a file earns time by its size, so that a slow disk is waited for. */
#define UNPACK_BYTES_PER_SECOND (2 << 20)
#define MAX_UNPACK_SECONDS 1200
#define BUDGETS_WITHOUT_CACHE 4
#define LARGE_FILE_BYTES (16 << 20)
#define LARGE_UNPACKS_PER_HOUR 3

static const struct worker_limits limits = {.memory_bytes = 1 << 30, .reply_seconds = 30};

/* The worker sends percentages, then an empty message. */
static bool send_percent(uint32_t percent, void *parent, GError **error)
{
    return channel_send(parent, &percent, sizeof percent, -1, error);
}

static bool unpack_main(struct channel *parent, GError **error)
{
    autofd int elf_fd = -1;
    autofd int unpacked_fd = -1;
    g_autoptr(GBytes) first = channel_receive(parent, 0, &elf_fd, error);
    g_autoptr(GBytes) second =
        first ? channel_receive(parent, sizeof(struct unpack_request), &unpacked_fd, error) : NULL;
    if (!second)
        return false;
    const struct unpack_request *request = g_bytes_get_data(second, NULL);
    rss_limit_set(request->memory_bytes);
    return unpack(elf_fd, unpacked_fd, request, (struct unpack_progress){send_percent, parent},
                  error) &&
           channel_send(parent, "", 0, -1, error);
}

static struct statx file_status(int fd)
{
    struct statx status = {.stx_uid = (uid_t)-1};
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status);
    return status;
}

uid_t file_owner(int fd)
{
    return file_status(fd).stx_uid;
}

struct build_id build_id_clean(const char *hex, size_t max_length)
{
    struct build_id id = {""};
    for (size_t i = 0; i < MIN(max_length, sizeof id.hex - 1) && g_ascii_isxdigit(hex[i]); i++)
        id.hex[i] = g_ascii_tolower(hex[i]);
    return id;
}

static bool run_worker(struct symbol_run *run, int elf_fd, int unpacked_fd,
                       struct unpack_request request, GError **error)
{
    request.memory_bytes = run_memory_bytes(run);
    autoptr(channel) worker = worker_start(unpack_main, &limits, error);
    if (!worker || !channel_send(worker, "", 0, elf_fd, error) ||
        !channel_send(worker, &request, sizeof request, unpacked_fd, error))
        return false;

    uint64_t seconds = UNPACK_SECONDS + file_status(elf_fd).stx_size / UNPACK_BYTES_PER_SECOND;
    struct patience patience = {(int64_t)MIN(seconds, MAX_UNPACK_SECONDS) * G_USEC_PER_SEC,
                                request.with_dwarf};
    run->activity = "unpacking debug information";
    for (run->percent = 0;;) {
        g_autoptr(GBytes) reply =
            run_receive(run, worker, sizeof run->percent, NULL, &patience, error);
        if (!reply || g_bytes_get_size(reply) == 0)
            return reply != NULL;
        memcpy(&run->percent, g_bytes_get_data(reply, NULL), g_bytes_get_size(reply));
    }
}

/* Device numbers change between boots, and an entry that was not synced may not survive one. */
static const char *boot_id(void)
{
    static char *id;
    if (g_once_init_enter(&id)) {
        char *text = NULL;
        g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
        g_once_init_leave(&id, text ?: "");
    }
    return id;
}

static char *describe(int elf_fd, const struct unpack_request *request)
{
    struct statx status = file_status(elf_fd);
    return g_strdup_printf(
        UNSPOOL_VERSION " %x %s %u:%u %llu %llu %lld.%u %lld.%u %" PRIu64 " %u:%u", UNPACKED_MAGIC,
        boot_id(), status.stx_dev_major, status.stx_dev_minor, status.stx_ino, status.stx_size,
        status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec, status.stx_ctime.tv_sec,
        status.stx_ctime.tv_nsec, request->with_dwarf, request->expected.has_crc,
        request->expected.crc);
}

static bool read_trailer(struct debug_file *file, const struct file_identity *expected)
{
    struct unpacked_trailer *trailer = &file->trailer;
    off_t offset = (off_t)(file_status(file->unpacked_fd).stx_size - sizeof *trailer);
    if (pread(file->unpacked_fd, trailer, sizeof *trailer, offset) != sizeof *trailer)
        return false;
    trailer->build_id = build_id_clean(trailer->build_id.hex, sizeof trailer->build_id.hex);
    return trailer->magic == UNPACKED_MAGIC &&
           (!*expected->build_id.hex || g_str_equal(expected->build_id.hex, trailer->build_id.hex));
}

/* The resolver that gets this descriptor reads other files too, so it must not be able to write. */
static int reopen_read_only(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/thread-self/fd/%d", fd);
    return open(link, O_RDONLY | O_CLOEXEC);
}

/* If the cache cannot hold a large file, an agent must not unpack it again every minute. */
static bool is_thrashing(int elf_fd, const char *description)
{
    if (file_status(elf_fd).stx_size < LARGE_FILE_BYTES)
        return false;
    int hour = (int)(g_get_monotonic_time() / G_TIME_SPAN_HOUR);
    for (int turn = 0; turn < LARGE_UNPACKS_PER_HOUR; turn++) {
        g_autofree char *key = g_strdup_printf("%d %d %s", hour, turn, description);
        if (setback_remember(key))
            return false;
    }
    return true;
}

static struct cache_draft *unpack_to_cache(struct symbol_run *run, int elf_fd,
                                           const char *description, struct unpack_request request,
                                           GError **error)
{
    autoptr(cache_draft) draft = cache_draft_new(run_cache(run));
    request.max_bytes = MIN(cache_draft_room(draft), UNPACKED_MAX_BYTES);
    if (request.max_bytes == 0)
        error_set(error, UNSPOOL_ERROR_NO_ROOM, "the cache has no room");
    else if (request.with_dwarf && is_thrashing(elf_fd, description))
        error_set(error, UNSPOOL_ERROR_NO_ROOM,
                  "the cache does not keep it once unpacked; raise UNSPOOL_CACHE_SIZE");
    else if (run_worker(run, elf_fd, cache_draft_fd(draft), request, error))
        return g_steal_pointer(&draft);
    return NULL;
}

/* What the cache cannot take is unpacked into memory, each time that it is needed. */
static struct cache_draft *unpack_somewhere(struct symbol_run *run, int elf_fd,
                                            const char *description, struct unpack_request request,
                                            GError **error)
{
    g_autoptr(GError) cause = NULL;
    autoptr(cache_draft) draft = unpack_to_cache(run, elf_fd, description, request, &cause);
    if (draft)
        return g_steal_pointer(&draft);
    if (!g_error_matches(cause, UNSPOOL_ERROR, UNSPOOL_ERROR_NO_ROOM)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    draft = cache_draft_new(NULL);
    request.max_bytes = BUDGETS_WITHOUT_CACHE * run_memory_bytes(run);
    if (run_worker(run, elf_fd, cache_draft_fd(draft), request, error))
        return g_steal_pointer(&draft);
    g_prefix_error(error, "%s; and in memory, ", cause->message);
    return NULL;
}

static bool load(struct symbol_run *run, struct debug_file *file, const char *description,
                 const struct unpack_request *request, GError **error)
{
    struct cache *cache = run_cache(run);
    XXH128_hash_t key = XXH3_128bits_withSecret(description, strlen(description),
                                                cache_secret(cache), sizeof(struct cache_secret));
    fd_clear(&file->unpacked_fd);
    file->unpacked_fd = cache_open_file(cache, key, CACHE_KIND);
    if (read_trailer(file, &request->expected))
        return true;

    fd_clear(&file->unpacked_fd);
    g_autofree char *before = describe(file->elf_fd, request);
    autoptr(cache_draft) draft = unpack_somewhere(run, file->elf_fd, description, *request, error);
    if (!draft)
        return false;
    g_autofree char *afterwards = describe(file->elf_fd, request);
    if (!g_str_equal(before, afterwards))
        return fail(error, "it changed while it was read");
    file->unpacked_fd = reopen_read_only(cache_draft_fd(draft));
    if (!read_trailer(file, &request->expected))
        return fail(error, "its unpacked form cannot be read back");
    cache_draft_publish(draft, key, CACHE_KIND);
    return true;
}

/* Lets go of a disk's mount before the workers start. */
static void swap_for_copy(struct debug_file *file, const struct unpack_request *request,
                          const char *description)
{
    autofd int copy =
        mount_is_system_disk(file->elf_fd) ? -1 : guarded_copy_off_disk(file->elf_fd, -1);
    g_autofree char *afterwards = copy < 0 ? NULL : describe(file->elf_fd, request);
    if (g_strcmp0(description, afterwards) != 0)
        return;
    guarded_close(&file->elf_fd);
    file->elf_fd = g_steal_fd(&copy);
}

struct debug_file *debug_file_open(struct symbol_run *run, int elf_fd, const char *path,
                                   const struct file_identity *expected, bool with_dwarf,
                                   GError **error)
{
    autoptr(debug_file) file = g_new(struct debug_file, 1);
    *file = (struct debug_file){elf_fd, -1, g_strdup(path), .owner = file_owner(elf_fd)};

    struct unpack_request request = {*expected, .with_dwarf = true};
    struct unpack_request names_request = {*expected, .with_dwarf = false};
    g_autofree char *whole = describe(elf_fd, &request);
    g_autofree char *names = describe(elf_fd, &names_request);
    swap_for_copy(file, &request, whole);
    g_autoptr(GError) cause = NULL;
    if (with_dwarf && !setback_is_known(whole) && load(run, file, whole, &request, &cause))
        return g_steal_pointer(&file);
    if (g_error_matches(cause, UNSPOOL_ERROR, UNSPOOL_ERROR_NOT_ELF)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    /* Room may be found later, so the lack of it is said once but does not stop the next try. */
    bool may_pass = g_error_matches(cause, UNSPOOL_ERROR, UNSPOOL_ERROR_NO_ROOM);
    g_autofree char *once = g_strconcat(whole, may_pass ? " room" : "", NULL);
    if (cause && !run_is_cancelled(run))
        run_report_setback(run, once, "no source lines from %s: %s", path, cause->message);

    return load(run, file, names, &names_request, error) ? g_steal_pointer(&file) : NULL;
}

void debug_file_close(struct debug_file *file)
{
    guarded_close(&file->elf_fd);
    fd_clear(&file->unpacked_fd);
    g_free(file->path);
    g_free(file);
}
