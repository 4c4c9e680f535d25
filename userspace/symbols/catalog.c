#include "symbols/catalog.h"

#include "symbols/debug_file.h"

#include <elf.h>
#include <fcntl.h>
#include <fts.h>

#define MAX_FILES 1000000
#define IDENTIFY_SECONDS 10

/*
 * One worker reads every file's build ID. A file that takes it over can hide other files, but not
 * pass for them: each is checked again when it is unpacked.
 */
static bool identify_main(struct channel *parent, GError **error)
{
    for (;;) {
        autofd int fd = -1;
        g_autoptr(GBytes) request = channel_receive(parent, 0, &fd, error);
        if (!request)
            return false;
        struct file_summary summary = summary_of_file(fd);
        if (!channel_send(parent, &summary, sizeof(summary), -1, error))
            return false;
    }
}

static GBytes *identify(struct symbol_run *run, int fd, GError **error)
{
    static const struct worker_limits limits = {256 << 20, IDENTIFY_SECONDS, .network = false};
    run->identifier = run->identifier ?: worker_start(identify_main, &limits, error);
    struct patience patience = {(int64_t)IDENTIFY_SECONDS * G_USEC_PER_SEC, false};
    if (!run->identifier || !channel_send(run->identifier, "", 0, fd, error))
        return NULL;
    return run_receive(run, run->identifier, sizeof(struct file_summary), NULL, &patience, error);
}

static void add_file(struct symbol_run *run, const char *path, bool is_explicit)
{
    autofd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char magic[SELFMAG];
    if (fd < 0 || read(fd, magic, SELFMAG) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0) {
        if (is_explicit)
            run_report_setback(run, NULL, "not using %s: %s", path,
                               fd < 0 ? g_strerror(errno) : "it is not an ELF file");
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) reply = identify(run, fd, &error);
    if (!reply) {
        run_report_setback(run, NULL, "not using %s: %s", path, error->message);
        g_clear_pointer(&run->identifier, channel_close);
        return;
    }
    struct file_summary summary = {0};
    if (g_bytes_get_size(reply) == sizeof(summary))
        memcpy(&summary, g_bytes_get_data(reply, NULL), sizeof(summary));
    struct catalog_entry entry = {g_strdup(path),
                                  build_id_clean(summary.build_id.hex, sizeof(summary.build_id)),
                                  summary.has_code != 0, is_explicit, false};
    g_array_append_val(run->catalog, entry);
}

/* Links to files are followed. Links to folders are not, since they can lead anywhere. */
static void add_folders(struct symbol_run *run, char **folders)
{
    FTS *walk = fts_open(folders, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    size_t count = 0;
    for (const FTSENT *node; walk && !run_is_cancelled(run) && (node = fts_read(walk));) {
        if (++count > MAX_FILES) {
            run_report_setback(run, NULL, "looked at only the first %d files under --debug-dir",
                               MAX_FILES);
            break;
        }
        if (node->fts_info == FTS_DNR)
            run_report_setback(run, NULL, "cannot list %s: %s", node->fts_path,
                               g_strerror(node->fts_errno));
        if (node->fts_info == FTS_F ||
            (node->fts_info == FTS_SL && g_file_test(node->fts_path, G_FILE_TEST_IS_REGULAR)))
            add_file(run, node->fts_path, false);
    }
    if (walk)
        fts_close(walk);
}

static void clear_entry(void *entry)
{
    g_free(((struct catalog_entry *)entry)->path);
}

const GArray *catalog_entries(struct symbol_run *run)
{
    if (run->catalog)
        return run->catalog;
    run->catalog = g_array_new(false, false, sizeof(struct catalog_entry));
    g_array_set_clear_func(run->catalog, clear_entry);
    run->activity = "looking for its debug file";
    run->percent = 0;
    for (char **path = run->options->debug_files; path && *path; path++)
        add_file(run, *path, true);
    if (run->options->debug_dirs && *run->options->debug_dirs)
        add_folders(run, run->options->debug_dirs);
    g_clear_pointer(&run->identifier, channel_close);
    return run->catalog;
}

void catalog_note(struct symbol_run *run, const char *build_id)
{
    const GArray *entries = run->catalog;
    for (guint i = 0; entries && *build_id && i < entries->len; i++) {
        struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        entry->is_wanted |= g_str_equal(entry->build_id.hex, build_id);
    }
}

void catalog_report_unused(struct symbol_run *run)
{
    const GArray *entries = run->catalog;
    for (guint i = 0; entries && i < entries->len; i++) {
        const struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        if (!entry->is_explicit || entry->is_wanted)
            continue;
        if (*entry->build_id.hex)
            run_report_setback(run, entry->path,
                               "not using %s: no binary here has its build ID, %s", entry->path,
                               entry->build_id.hex);
        else if (!g_str_has_suffix(entry->path, ".dwo") && !g_str_has_suffix(entry->path, ".dwp"))
            run_report_setback(run, entry->path,
                               "not using %s: it has no build ID, and no debuglink leads to it",
                               entry->path);
    }
}
