#include "agent/history/history.h"

#include "base/times.h"
#include "base/user.h"
#include "profile/capture.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define DRAFT_SUFFIX ".draft"
/* A draft, or a temporary file of g_file_set_contents(). */
#define LEFTOVER_SUFFIX "^\\.(draft|[A-Z0-9]{6})$"
#define MAX_WAITING_BYTES (4 << 20)
#define BLOCK_BYTES 4096
/* With less free space than this, or than a twentieth of the disk, the history stops growing. */
#define RESERVE_BYTES (256 << 20)

struct waiting {
    struct interval interval;
    GBytes *capture;
};

struct history {
    char *folder;
    int lock;
    char *draft_path;
    GQueue waiting; /* struct waiting, oldest first */
    size_t waiting_bytes;
    uint64_t frozen_bytes; /* the history's size when the disk became nearly full, or 0 */

    GMutex mutex; /* over what follows */
    GArray *intervals;
    uint64_t next_sequence;
    int64_t recorded_ms;
    struct history_totals totals;
};

static struct interval *interval_at(const struct history *history, unsigned position)
{
    return &g_array_index(history->intervals, struct interval, position);
}

static bool write_durably(const char *path, const void *data, size_t size, GError **error)
{
    return g_file_set_contents_full(path, data, (gssize)size,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, error);
}

static bool lay_out(const char *state_dir, GError **error)
{
    for (const char **name = (const char *[]){"intervals", "uploads", NULL}; *name; name++) {
        g_autofree char *path = g_build_filename(state_dir, *name, NULL);
        if (g_mkdir_with_parents(path, 0700) != 0)
            return fail_errno(error, "cannot create %s", path);
    }
    g_autofree char *path = g_build_filename(state_dir, "version", NULL);
    const char *version = G_STRINGIFY(STATE_VERSION) "\n";
    return access(path, F_OK) == 0 || write_durably(path, version, strlen(version), error);
}

static bool lock_folder(struct history *history, GError **error)
{
    struct stat status;
    autofd int lock = -1;
    g_autofree char *parent = g_path_get_dirname(history->folder);
    if (g_mkdir_with_parents(parent, 0755) != 0 ||
        (mkdir(history->folder, 0700) != 0 && errno != EEXIST) ||
        (lock = open(history->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(lock, &status) != 0)
        return fail_errno(error, "cannot use the state folder %s", history->folder);

    /* Whoever can write there could steer what root creates and deletes. */
    const struct user *invoker = user_invoking();
    bool trusted = status.st_uid == geteuid() || (invoker && status.st_uid == invoker->uid);
    bool is_own_group = status.st_gid == getegid() || (invoker && status.st_gid == invoker->gid);
    if (!trusted || status.st_mode & (is_own_group ? S_IWOTH : S_IWOTH | S_IWGRP))
        return fail(error, "another user can write to %s; give the agent a folder of its own",
                    history->folder);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? fail(error, "another agent is using %s", history->folder)
                                    : fail_errno(error, "cannot lock %s", history->folder);
    fd_clear(&history->lock);
    history->lock = g_steal_fd(&lock);
    return true;
}

static bool is_locked_folder_in_place(const struct history *history)
{
    struct stat locked, named;
    return fstat(history->lock, &locked) == 0 && stat(history->folder, &named) == 0 &&
           locked.st_dev == named.st_dev && locked.st_ino == named.st_ino;
}

/* An operator who is short of space may empty or remove the folder at any time. */
static bool claim_folder(struct history *history, GError **error)
{
    return (is_locked_folder_in_place(history) || lock_folder(history, error)) &&
           lay_out(history->folder, error);
}

static void count_in(struct history *history, struct interval *interval, uint64_t file_bytes)
{
    interval->disk_bytes = (file_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    history->totals.bytes += interval->disk_bytes;
    history->recorded_ms += interval->duration_ms;
    history->next_sequence = interval->sequence + 1;
}

/* Removes half-written files, and keeps a draft unless its interval was saved after all. */
static void clear_leftovers(struct history *history)
{
    g_autofree char *path = g_build_filename(history->folder, "intervals", NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        struct interval interval;
        const char *suffix = interval_parse_name(name, &interval);
        if (!suffix || !*suffix || !g_regex_match_simple(LEFTOVER_SUFFIX, suffix, G_REGEX_RAW, 0))
            continue;
        g_autofree char *leftover = g_build_filename(path, name, NULL);
        if (g_str_equal(suffix, DRAFT_SUFFIX) && interval.sequence >= history->next_sequence &&
            !history->draft_path)
            history->draft_path = g_steal_pointer(&leftover);
        else
            unlink(leftover);
    }
}

struct history *history_open(const char *state_dir, GError **error)
{
    autoptr(history) history = g_new(struct history, 1);
    *history = (struct history){
        .folder = g_canonicalize_filename(state_dir, NULL), .lock = -1, .next_sequence = 1};
    g_mutex_init(&history->mutex);
    if (!claim_folder(history, error) ||
        !(history->intervals = intervals_list(history->folder, error)))
        return NULL;

    for (unsigned i = 0; i < history->intervals->len; i++) {
        g_autofree char *path = interval_path(history->folder, interval_at(history, i));
        struct stat status;
        count_in(history, interval_at(history, i), stat(path, &status) == 0 ? status.st_size : 0);
    }
    clear_leftovers(history);
    return g_steal_pointer(&history);
}

static void stop_waiting(struct history *history)
{
    g_autofree struct waiting *oldest = g_queue_pop_head(&history->waiting);
    history->waiting_bytes -= g_bytes_get_size(oldest->capture);
    g_bytes_unref(oldest->capture);
}

void history_close(struct history *history)
{
    while (history->waiting.length)
        stop_waiting(history);
    g_clear_pointer(&history->intervals, g_array_unref);
    g_mutex_clear(&history->mutex);
    fd_clear(&history->lock);
    g_free(history->draft_path);
    g_free(history->folder);
    g_free(history);
}

const char *history_folder(const struct history *history)
{
    return history->folder;
}

static struct interval interval_of(const struct history *history, const struct profile *profile)
{
    return (struct interval){.sequence = history->next_sequence,
                             .start_ms = MAX(profile->start_ns, 0) / MILLISECOND_NS,
                             .duration_ms = MAX(profile->duration_ns, 0) / MILLISECOND_NS};
}

static void discard_draft(struct history *history)
{
    if (history->draft_path)
        unlink(history->draft_path);
    g_clear_pointer(&history->draft_path, g_free);
}

void history_save_draft(struct history *history, const struct profile *profile)
{
    if (history->waiting.length || !claim_folder(history, NULL))
        return;
    discard_draft(history);
    struct interval interval = interval_of(history, profile);
    g_autofree char *path = interval_path(history->folder, &interval);
    history->draft_path = g_strconcat(path, DRAFT_SUFFIX, NULL);
    /* Not synced: it need only outlive this process, and seldom lives to reach the disk. */
    g_autoptr(GBytes) capture = capture_encode(profile, true);
    g_file_set_contents_full(history->draft_path, g_bytes_get_data(capture, NULL),
                             (gssize)g_bytes_get_size(capture), G_FILE_SET_CONTENTS_NONE, 0600,
                             NULL);
}

struct profile *history_recover_draft(struct history *history)
{
    struct profile *draft = history->draft_path ? capture_read(history->draft_path, NULL) : NULL;
    if (!draft)
        discard_draft(history);
    return draft;
}

static bool write_oldest_waiting(struct history *history, GError **error)
{
    const struct waiting *oldest = g_queue_peek_head(&history->waiting);
    struct interval interval = oldest->interval;
    interval.sequence = history->next_sequence;
    g_autofree char *path = interval_path(history->folder, &interval);
    size_t size;
    const void *capture = g_bytes_get_data(oldest->capture, &size);
    if (!claim_folder(history, error) || !write_durably(path, capture, size, error))
        return false;
    stop_waiting(history);

    LOCK_SCOPE(&history->mutex);
    count_in(history, &interval, size);
    g_array_append_val(history->intervals, interval);
    history->totals.saved++;
    return true;
}

static bool is_disk_nearly_full(const struct history *history)
{
    struct statvfs disk;
    return fstatvfs(history->lock, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize < MIN(RESERVE_BYTES, disk.f_blocks * disk.f_frsize / 20);
}

/* The newest interval always stays: it carries the sequence number across a restart. */
static void expire(struct history *history, int64_t age_ms, uint64_t max_bytes)
{
    LOCK_SCOPE(&history->mutex);
    unsigned expired = 0;
    for (; expired + 1 < history->intervals->len; expired++) {
        const struct interval *oldest = interval_at(history, expired);
        if (history->recorded_ms - oldest->duration_ms < age_ms &&
            history->totals.bytes <= max_bytes)
            break;
        g_autofree char *path = interval_path(history->folder, oldest);
        unlink(path);
        history->recorded_ms -= oldest->duration_ms;
        history->totals.bytes -= oldest->disk_bytes;
    }
    g_array_remove_range(history->intervals, 0, expired);
}

static void note_write_failure(struct history *history)
{
    LOCK_SCOPE(&history->mutex);
    history->totals.write_failures++;
    for (; history->waiting_bytes > MAX_WAITING_BYTES; history->totals.dropped++)
        stop_waiting(history);
}

bool history_save(struct history *history, const struct profile *profile,
                  const struct retention *retention, GError **error)
{
    struct waiting newest = {interval_of(history, profile), capture_encode(profile, true)};
    history->waiting_bytes += g_bytes_get_size(newest.capture);
    g_queue_push_tail(&history->waiting, g_memdup2(&newest, sizeof(newest)));

    uint64_t bytes_before = history->totals.bytes;
    bool written = true;
    while (written && history->waiting.length)
        written = write_oldest_waiting(history, error);
    discard_draft(history);
    if (!written) {
        note_write_failure(history);
        return false;
    }

    history->frozen_bytes =
        is_disk_nearly_full(history) ? history->frozen_bytes ?: bytes_before : 0;
    expire(history, retention->age_ms, MIN(retention->bytes, history->frozen_bytes ?: UINT64_MAX));
    return true;
}

static unsigned position_from(const struct history *history, uint64_t sequence)
{
    unsigned low = 0, high = history->intervals->len;
    while (low < high) {
        unsigned middle = low + (high - low) / 2;
        if (interval_at(history, middle)->sequence < sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool history_find(struct history *history, uint64_t sequence, struct interval *found)
{
    LOCK_SCOPE(&history->mutex);
    unsigned position = position_from(history, sequence);
    if (position == history->intervals->len)
        return false;
    *found = *interval_at(history, position);
    return true;
}

uint64_t history_count_from(struct history *history, uint64_t sequence)
{
    LOCK_SCOPE(&history->mutex);
    return history->intervals->len - position_from(history, sequence);
}

uint64_t history_rewind(struct history *history, int64_t span_ms)
{
    LOCK_SCOPE(&history->mutex);
    uint64_t sequence = history->next_sequence;
    for (unsigned i = history->intervals->len; i > 0 && span_ms > 0; i--) {
        sequence = interval_at(history, i - 1)->sequence;
        span_ms -= interval_at(history, i - 1)->duration_ms;
    }
    return sequence;
}

struct history_totals history_totals(struct history *history)
{
    LOCK_SCOPE(&history->mutex);
    history->totals.intervals = history->intervals->len;
    return history->totals;
}
