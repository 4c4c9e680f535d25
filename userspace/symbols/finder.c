#include "symbols/finder.h"

#include "base/user.h"
#include "binaries/binary.h"
#include "binaries/guarded.h"
#include "symbols/catalog.h"
#include "symbols/download.h"

#include <fcntl.h>

#define SYSTEM_FOLDER "/usr/lib/debug"
#define LOOK_AGAIN_SECONDS 600
#define NO_OWNER ((uid_t)-1)

struct finder {
    struct symbol_run *run;
    const struct symbol_subject *subject;
    /* The file whose DWARF is being read, and so the one that names supplements and .dwo files. */
    char *dwarf_path;
    uid_t dwarf_owner;
    char *dwo_path; /* the last that was found */
};

/* The search for one file. */
struct search {
    struct finder *finder;
    struct file_identity expected;
    bool with_dwarf;
    uid_t namer; /* the owner of the file that named it; NO_OWNER for the binary's */
    struct debug_file *best;
    bool only_looking; /* then any file ends the search, unread */
    bool saw_file;
};

struct finder *finder_new(struct symbol_run *run, const struct symbol_subject *subject)
{
    g_free(run->subject);
    run->subject = g_strdup(subject->path);
    struct finder *finder = g_new(struct finder, 1);
    *finder = (struct finder){run, subject, g_strdup(subject->path), NO_OWNER, NULL};
    return finder;
}

void finder_free(struct finder *finder)
{
    g_free(finder->dwarf_path);
    g_free(finder->dwo_path);
    g_free(finder);
}

static bool is_over(const struct search *search)
{
    return search->saw_file || (search->best && search->best->trailer.has_dwarf);
}

/* Takes @fd. A stripped copy has the right build ID too, so the search goes on until DWARF. */
static void consider(struct search *search, int fd, const char *path)
{
    if (fd >= 0 && search->only_looking) {
        search->saw_file = true;
        guarded_close(&fd);
    }
    if (fd < 0)
        return;
    struct symbol_run *run = search->finder->run;
    g_autoptr(GError) error = NULL;
    autoptr(debug_file) file =
        debug_file_open(run, fd, path, &search->expected, search->with_dwarf, &error);
    if (!file) {
        run_report_setback(run, NULL, "not using %s for %s: %s", path,
                           search->finder->subject->path, error->message);
    } else if (!search->best || file->trailer.has_dwarf ||
               file->trailer.parts[UNPACKED_NAMES].size >
                   search->best->trailer.parts[UNPACKED_NAMES].size) {
        g_clear_pointer(&search->best, debug_file_close);
        search->best = g_steal_pointer(&file);
    }
}

/* For paths of the user's or the system's. */
static void try_own(struct search *search, const char *path)
{
    if (!is_over(search) && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        consider(search, open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), path);
}

static int open_binary(const struct symbol_subject *subject)
{
    if (subject->binary)
        return binary_open_file(subject->binary);
    bool can_check = subject->is_explicit || (*subject->build_id.hex && *subject->path == '/');
    return can_check ? guarded_open(NULL, subject->path, 0) : -1;
}

static uid_t subject_owner(const struct symbol_subject *subject)
{
    if (subject->binary)
        return binary_owner(subject->binary);
    guardedfd int fd = open_binary(subject);
    return file_owner(fd);
}

static bool is_trusted(uid_t user)
{
    return user == 0 || user == geteuid() || (user_invoking() && user == user_invoking()->uid);
}

/* A stranger may neither have another's file read, nor supply the names of another's binary. */
static bool may_follow(const struct search *search, int fd, bool is_system)
{
    uid_t namer =
        search->namer != NO_OWNER ? search->namer : subject_owner(search->finder->subject);
    uid_t owner = file_owner(fd);
    return (namer != NO_OWNER && owner == namer) ||
           (is_trusted(owner) && (is_system || namer == 0 || namer == geteuid()));
}

/* Looking safely takes a thread and a process, and an agent would look every minute. */
static int open_linked(const struct symbol_subject *subject, const char *path)
{
    if (!subject->binary)
        return guarded_open(NULL, path, 0);
    int64_t period = g_get_monotonic_time() / G_USEC_PER_SEC / LOOK_AGAIN_SECONDS;
    g_autofree char *absent = g_strdup_printf("%" G_GINT64_FORMAT " %p %s %s", period,
                                              (void *)subject->binary, subject->build_id.hex, path);
    if (setback_is_known(absent))
        return -1;
    int fd = binary_open_beside(subject->binary, path);
    if (fd < 0)
        setback_remember(absent);
    return fd;
}

/* For a path that a file gave, in the container where the binary ran. */
static void try_linked(struct search *search, const char *folder, const char *name)
{
    g_autofree char *absolute_folder = g_canonicalize_filename(folder, NULL);
    g_autofree char *path = g_canonicalize_filename(name, absolute_folder);
    bool is_system = *search->expected.build_id.hex && g_str_has_prefix(path, SYSTEM_FOLDER "/");
    if (is_system)
        try_own(search, path);
    if (is_over(search) || (is_system && !search->finder->subject->binary))
        return;
    guardedfd int fd = open_linked(search->finder->subject, path);
    if (fd >= 0 && !may_follow(search, fd, is_system))
        run_report_setback(search->finder->run, NULL,
                           "not using %s for %s: another user owns it; --debug-file overrides",
                           path, search->finder->subject->path);
    else
        consider(search, g_steal_fd(&fd), path);
}

static void try_build_id(struct search *search)
{
    const char *hex = search->expected.build_id.hex;
    if (strlen(hex) < 4)
        return;
    struct symbol_run *run = search->finder->run;
    g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", hex, hex + 2);
    for (char **folder = run->options->debug_dirs; folder && *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        try_own(search, path);
    }
    const GArray *entries = is_over(search) ? NULL : catalog_entries(run);
    for (guint i = 0; entries && i < entries->len; i++) {
        const struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        if (g_str_equal(entry->build_id.hex, hex))
            try_own(search, entry->path);
    }
    catalog_note(run, hex);
    try_linked(search, SYSTEM_FOLDER, name);
}

/* How many whole components two paths end with in common. */
static unsigned common_tail(const char *a, const char *b)
{
    unsigned count = 0;
    for (size_t i = strlen(a), j = strlen(b); i > 0 && j > 0 && a[i - 1] == b[j - 1];) {
        i--, j--;
        count += a[i] != '/' && (i == 0 || a[i - 1] == '/') && (j == 0 || b[j - 1] == '/');
    }
    return count;
}

/* For files that have no build ID: the user's file of that name, in the most similar folder. */
static void try_catalog_name(struct search *search, const char *path, const char *explicit_suffix)
{
    const GArray *entries = is_over(search) ? NULL : catalog_entries(search->finder->run);
    struct catalog_entry *best = NULL;
    unsigned best_score = 0;
    for (guint i = 0; entries && i < entries->len; i++) {
        struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        unsigned score = 2 * common_tail(entry->path, path);
        if (explicit_suffix && entry->is_explicit && !*entry->build_id.hex)
            score += g_str_has_suffix(entry->path, explicit_suffix);
        if (score > best_score) {
            best_score = score;
            best = entry;
        }
    }
    if (!best)
        return;
    best->is_wanted = true;
    try_own(search, best->path);
}

static void try_server(struct search *search)
{
    const struct build_id *id = &search->expected.build_id;
    if (!is_over(search) && *id->hex)
        consider(search, download_debug_file(search->finder->run, id),
                 "the debuginfod server's file");
}

/* The usual mistake is a debug file from another build, which must not pass in silence. */
static void report_namesakes(const struct search *search)
{
    const char *binary_path = search->finder->subject->path;
    const char *wanted = search->expected.build_id.hex;
    g_autofree char *binary = g_path_get_basename(binary_path);
    const GArray *entries = catalog_entries(search->finder->run);
    for (guint i = 0; i < entries->len; i++) {
        struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        const char *name = strrchr(entry->path, '/') ? strrchr(entry->path, '/') + 1 : entry->path;
        if (*entry->build_id.hex && !g_str_equal(entry->build_id.hex, wanted) &&
            g_str_has_prefix(name, binary) && strchr(".", name[strlen(binary)]))
            run_report_setback(search->finder->run, entry->path,
                               "not using %s for %s: its build ID is %s, not %s", entry->path,
                               binary_path, entry->build_id.hex, *wanted ? wanted : "missing");
    }
}

static void find_debug_file(struct search *search, const char *debuglink)
{
    const char *binary_path = search->finder->subject->path;
    try_build_id(search);
    if (*debuglink && !strchr(debuglink, '/') &&
        (search->expected.has_crc || *search->expected.build_id.hex)) {
        g_autofree char *folder = g_path_get_dirname(binary_path);
        g_autofree char *hidden = g_build_filename(folder, ".debug", NULL);
        g_autofree char *mirror = g_build_filename(SYSTEM_FOLDER, folder, NULL);
        if (search->expected.has_crc)
            try_catalog_name(search, debuglink, "");
        try_linked(search, folder, debuglink);
        try_linked(search, hidden, debuglink);
        try_linked(search, mirror, debuglink);
    }
    try_server(search);
    if (!is_over(search))
        report_namesakes(search);
}

static void find_supplement(struct search *search, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(search->finder->dwarf_path);
    if (!*search->expected.build_id.hex)
        return;
    try_build_id(search);
    try_linked(search, folder, path);
    try_server(search);
}

static void find_package(struct search *search)
{
    const char *homes[] = {search->finder->subject->path, search->finder->dwarf_path};
    for (size_t i = 0; i < G_N_ELEMENTS(homes); i++) {
        g_autofree char *path = g_strconcat(homes[i], ".dwp", NULL);
        try_catalog_name(search, path, ".dwp");
        try_linked(search, ".", path);
    }
}

static void find_dwo(struct search *search, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(search->finder->dwarf_path);
    g_autofree char *name = g_path_get_basename(path);
    try_catalog_name(search, path, NULL);
    try_linked(search, folder, path);
    try_linked(search, folder, name);
}

static bool find_binary(struct search *search, GError **error)
{
    const struct symbol_subject *subject = search->finder->subject;
    int fd = open_binary(subject);
    if (fd < 0 && subject->is_explicit)
        return fail(error, "%s", errno == EINVAL ? "not a regular file" : g_strerror(errno));
    /* That another version of a captured binary is installed here is no news. */
    if (fd >= 0)
        search->best = debug_file_open(search->finder->run, fd, subject->path, &search->expected,
                                       search->with_dwarf, subject->is_explicit ? error : NULL);
    if (!subject->is_explicit)
        return true;
    return search->best && (search->best->trailer.code.start != UINT64_MAX ||
                            fail(error, "it is not a program, a library or a debug file of one"));
}

static struct file_identity expectation(const struct finder *finder,
                                        const struct file_request *request)
{
    struct file_identity expected = {0};
    if (request->role <= ROLE_DEBUG_FILE)
        expected.build_id = finder->subject->build_id;
    if (request->role == ROLE_SUPPLEMENT || finder->subject->is_explicit)
        expected.build_id = build_id_clean(request->expected.build_id.hex, sizeof(struct build_id));
    if (request->role == ROLE_DEBUG_FILE && !*expected.build_id.hex && request->expected.has_crc)
        expected = (struct file_identity){.has_crc = true, .crc = request->expected.crc};
    return expected;
}

/* Once for a binary, which may have thousands of parts. */
static void report_missing_part(struct finder *finder, const char *fault, const char *path)
{
    g_autofree char *once = g_strconcat(fault, finder->dwarf_path, NULL);
    run_report_setback(finder->run, once, "some inlined frames of %s are missing: %s %s",
                       finder->subject->path, fault, path);
}

void finder_report_stale_dwo(struct finder *finder)
{
    report_missing_part(finder, "another build has replaced", finder->dwo_path ?: "");
}

bool finder_find(struct finder *finder, const struct file_request *request,
                 struct debug_file **found, GError **error)
{
    g_autofree char *path = g_strndup(request->path, sizeof request->path);
    struct search search = {finder, expectation(finder, request), request->with_dwarf != 0,
                            .namer =
                                request->role <= ROLE_DEBUG_FILE ? NO_OWNER : finder->dwarf_owner};
    bool readable = true;
    if (request->role == ROLE_BINARY || request->role == ROLE_GO_BINARY)
        readable = find_binary(&search, error);
    else if (request->role == ROLE_DEBUG_FILE)
        find_debug_file(&search, path);
    else if (request->role == ROLE_SUPPLEMENT)
        find_supplement(&search, path);
    else if (request->role == ROLE_PACKAGE)
        find_package(&search);
    else
        find_dwo(&search, path);

    if (search.best && request->role <= ROLE_DEBUG_FILE) {
        g_free(finder->dwarf_path);
        finder->dwarf_path = g_strdup(search.best->path);
        finder->dwarf_owner = search.best->owner;
    }
    if (!search.best && (request->role == ROLE_SUPPLEMENT || request->role == ROLE_DWO))
        report_missing_part(finder, "cannot find", path);
    if (search.best && request->role == ROLE_DWO) {
        g_free(finder->dwo_path);
        finder->dwo_path = g_strdup(search.best->path);
    }
    *found = search.best;
    return readable;
}

bool finder_may_find_debug_file(struct finder *finder, const struct saved_names *names)
{
    if (finder->run->options->debuginfod_url)
        return true;
    struct file_request request = {.role = ROLE_DEBUG_FILE, .expected = debuglink_identity(names)};
    g_autofree char *debuglink = g_strndup(names->debuglink, NAME_MAX);
    struct search search = {finder, expectation(finder, &request), .namer = NO_OWNER,
                            .only_looking = true};
    find_debug_file(&search, debuglink);
    return search.saw_file;
}
