#include "import/mapped_files.h"

#include "base/pool.h"
#include "base/text.h"
#include "binaries/file_stamp.h"
#include "binaries/guarded.h"
#include "binaries/load_result.h"
#include "import/file_age.h"
#include "import/moved_binary.h"
#include "tables/table.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#define MAX_NOTICES 10
#define MAX_SEARCHES_AT_ONCE 4
/* How long after its last sample perf may still be reading build IDs. */
#define ENDING_NS 1000000000
#define OUTDATED (-1)
#define LARGEST_PAGE_BYTES (64 << 10)

struct mapped_files {
    const struct perf_meta *meta;
    struct binary_store *store;
    struct symbol_run *elsewhere; /* for the main thread */
    int64_t recorded_ns;
    uint64_t time_ns;
    GHashTable *all; /* a set of struct mapped_file, by path, perf_file_id and version */
    struct binary_ids *ids;
    unsigned notices;
    struct pool *searchers;
    GMutex lock;
    GCond search_ended;
};

/* Finding and loading one file's binary, which may be on another thread. */
struct binary_search {
    GPtrArray *build_ids;
    struct load_result result;
    bool ended; /* under the lock; until then the result is the searcher's */
};

static void search_binary(void *file, void *files);
static void end_search(void *file, const GError *shortage, void *files);

static unsigned hash_file(const void *key)
{
    const struct mapped_file *file = key;
    const struct perf_file_id *id = &file->first_mapping.file;
    return (unsigned)XXH3_64bits_withSeed(file->path, strlen(file->path),
                                          XXH3_64bits(id, sizeof(*id)));
}

static gboolean equal_files(const void *left, const void *right)
{
    const struct mapped_file *a = left;
    const struct mapped_file *b = right;
    return g_str_equal(a->path, b->path) && a->version == b->version &&
           memcmp(&a->first_mapping.file, &b->first_mapping.file, sizeof(struct perf_file_id)) == 0;
}

static void free_file(void *data)
{
    struct mapped_file *file = data;
    if (file->search) {
        g_ptr_array_unref(file->search->build_ids);
        load_result_clear(&file->search->result);
        g_free(file->search);
    }
    g_free(file->path);
    g_free(file);
}

struct mapped_files *mapped_files_new(const struct perf_meta *meta, struct binary_store *store,
                                      const struct symbolize_options *symbols,
                                      struct binary_ids *ids, int64_t recorded_ns)
{
    struct mapped_files *files = g_new(struct mapped_files, 1);
    *files = (struct mapped_files){
        .meta = meta,
        .store = store,
        .elsewhere = symbol_run_new(symbols),
        .recorded_ns = recorded_ns,
        .all = g_hash_table_new_full(hash_file, equal_files, free_file, NULL),
        .ids = ids,
        .searchers = pool_new("search", MIN(g_get_num_processors(), MAX_SEARCHES_AT_ONCE),
                              (struct pool_work){search_binary, end_search, files}),
    };
    return files;
}

void mapped_files_free(struct mapped_files *files)
{
    pool_free(files->searchers, NULL);
    if (files->notices > MAX_NOTICES)
        notice("%u more binaries could not be used", files->notices - MAX_NOTICES);
    symbol_run_free(files->elsewhere);
    g_hash_table_unref(files->all);
    g_free(files);
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "/memfd:"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return path[0] != '/' && !g_str_equal(path, VDSO_PATH);
}

/* The build IDs that perf noted for the file: one if it is sure, and perhaps none. */
static GPtrArray *recorded_build_ids(const struct mapped_files *files,
                                     const struct mapped_file *file)
{
    const struct perf_file_id *id = &file->first_mapping.file;
    GPtrArray *listed = g_hash_table_lookup(files->meta->build_ids, file->path);
    GPtrArray *own = g_ptr_array_new_with_free_func(g_free);
    if (id->build_id_size > 0)
        g_ptr_array_add(own, span_to_hex((struct span){id->build_id, id->build_id_size}));
    for (unsigned i = 0; listed && id->build_id_size == 0 && i < listed->len; i++)
        g_ptr_array_add(own, g_strdup(listed->pdata[i]));
    return own;
}

static bool has_one_of(const struct binary *binary, GPtrArray *build_ids)
{
    return g_ptr_array_find_with_equal_func(build_ids, binary_build_id(binary),
                                            is_recorded_build_id, NULL);
}

/* `perf inject --jit` writes these after the recording, and makes up their inodes' generation. */
static bool is_injected(const struct mapped_file *file)
{
    return g_pattern_match_simple("*/jitted-*-*.so", file->path) &&
           file->first_mapping.file.generation == 1;
}

static bool is_unchanged(const struct mapped_files *files, const struct mapped_file *file, int fd)
{
    const struct perf_file_id *id = &file->first_mapping.file;
    if (is_injected(file))
        return file_stamp(fd).inode_number == id->inode_number;
    /* A linker's new file often gets the number of the one that it removed. */
    unsigned long generation = 0;
    bool reused = id->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
                  (uint32_t)generation != (uint32_t)id->generation;
    int64_t changed_ns = file_changed_ns(fd);
    return file_stamp(fd).inode_number == id->inode_number && !reused &&
           changed_ns <= files->recorded_ns &&
           !is_after_moment(files->meta, changed_ns, file->mapped_ns);
}

/* perf reads a path's build ID as it ends, so it lists the ID of whatever had replaced the file. */
static bool lists_a_later_build(const struct mapped_files *files, const struct mapped_file *file,
                                int fd)
{
    const struct perf_meta *meta = files->meta;
    int64_t changed_ns = file_changed_ns(fd);
    return file->first_mapping.file.build_id_size == 0 && !is_injected(file) &&
           meta->last_sample_ns && changed_ns <= files->recorded_ns &&
           is_after_moment(meta, changed_ns, file->mapped_ns) &&
           !is_after_moment(meta, changed_ns, meta->last_sample_ns + ENDING_NS);
}

/* A last check for a listed build ID, where the times cannot tell that it is a later build's. */
static bool fits_mapping(const struct binary *binary, const struct perf_mapping *mapping)
{
    size_t count;
    const struct table_segment *segment = table_segments(binary_table(binary), &count);
    for (; count-- > 0; segment++) {
        uint64_t start = segment->file_offset;
        if (mapping->file_offset + LARGEST_PAGE_BYTES > start &&
            mapping->file_offset < start + segment->size)
            return true;
    }
    return false;
}

static struct binary *load_from_path(const struct mapped_files *files,
                                     const struct mapped_file *file, GPtrArray *build_ids,
                                     GError **error)
{
    guardedfd int fd = guarded_open(NULL, file->path, 0);
    if (fd < 0) {
        error_set(error, UNSPOOL_ERROR_GONE, "%s: %s", file->path, g_strerror(errno));
        return NULL;
    }
    if (lists_a_later_build(files, file, fd)) {
        /* Nor is perf's own copy of any use. */
        g_ptr_array_set_size(build_ids, 0);
        error_set(error, UNSPOOL_ERROR_GONE,
                  "%s: it was replaced during the recording; record with --buildid-mmap",
                  file->path);
        return NULL;
    }
    /* While a recording goes on, its files may well be replaced. */
    autoptr(binary) binary = (files->recorded_ns == INT64_MAX ? binary_load_fd : binary_outline_fd)(
        files->store, fd, file->path, error);
    if (!binary)
        return NULL;
    bool unchanged = is_unchanged(files, file, fd);
    bool same = build_ids->len == 0
                    ? unchanged
                    : has_one_of(binary, build_ids) &&
                          (unchanged ||
                           (build_ids->len == 1 && fits_mapping(binary, &file->first_mapping)));
    if (same)
        return g_steal_pointer(&binary);
    error_set(error, UNSPOOL_ERROR_GONE, "%s: %s", file->path,
              build_ids->len ? "its build ID is not the one that was recorded"
                             : "it has changed since the recording, which has no build ID for it");
    /* The listed ID is that of a file which cannot be the one that ran. */
    if (build_ids->len == 1 && has_one_of(binary, build_ids))
        g_ptr_array_set_size(build_ids, 0);
    return NULL;
}

static struct binary *load_vdso(const struct mapped_files *files, const struct mapped_file *file,
                                GPtrArray *build_ids, GError **error)
{
    struct utsname system;
    uname(&system);
    const char *release = files->meta->kernel_release ?: system.release;
    autoptr(binary) binary = binary_load_vdso(files->store, error);
    /* A 32-bit process has another vDSO under the same name. */
    if (!binary ||
        (file->first_mapping.runtime_start > UINT32_MAX &&
         (build_ids->len ? has_one_of(binary, build_ids) : g_str_equal(release, system.release))))
        return g_steal_pointer(&binary);
    error_set(error, UNSPOOL_ERROR_GONE, VDSO_PATH ": it is not the running kernel's");
    return NULL;
}

/* "" unless the recording leaves no doubt. */
static const char *sole_build_id(const GPtrArray *build_ids)
{
    return build_ids->len == 1 ? build_ids->pdata[0] : "";
}

/* perf record keeps a copy of each binary that had samples, and perf archive exports them. */
static struct binary *load_perfs_copy(const struct mapped_files *files,
                                      const struct mapped_file *file, GPtrArray *build_ids)
{
    const char *id = sole_build_id(build_ids);
    if (strlen(id) < 3)
        return NULL;
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".debug", NULL);
    g_autofree char *path =
        g_strdup_printf("%s/.build-id/%.2s/%s/%s", g_getenv("PERF_BUILDID_DIR") ?: usual, id,
                        id + 2, g_str_equal(file->path, VDSO_PATH) ? "vdso" : "elf");
    guardedfd int fd = guarded_open(NULL, path, 0);
    autoptr(binary) binary = fd < 0 ? NULL : binary_load_fd(files->store, fd, file->path, NULL);
    return binary && has_one_of(binary, build_ids) && fits_mapping(binary, &file->first_mapping)
               ? g_steal_pointer(&binary)
               : NULL;
}

static struct mapped_file *prepare_search(const struct mapped_files *files,
                                          struct mapped_file *file)
{
    file->mapped_ns = file->mapped_ns ?: (files->time_ns ?: files->meta->first_sample_ns);
    file->search = g_new0(struct binary_search, 1);
    file->search->build_ids = recorded_build_ids(files, file);
    return file;
}

static void search_binary(void *file_pointer, void *files_pointer)
{
    struct mapped_files *files = files_pointer;
    struct mapped_file *file = file_pointer;
    struct binary_search *search = file->search;
    load_result_clear(&search->result);
    search->result.binary = (g_str_equal(file->path, VDSO_PATH) ? load_vdso : load_from_path)(
                                files, file, search->build_ids, &search->result.error)
                                ?: load_perfs_copy(files, file, search->build_ids);
}

static void end_search(void *file_pointer, const GError *shortage, void *files_pointer)
{
    struct mapped_files *files = files_pointer;
    const struct mapped_file *file = file_pointer;
    struct binary_search *search = file->search;
    load_result_blame(&search->result, shortage);
    LOCK_SCOPE(&files->lock);
    search->ended = true;
    g_cond_signal(&files->search_ended);
}

void mapped_files_expect(struct mapped_files *files, struct mapped_file *file)
{
    if (files->store && !file->search && file->path[0] == '/')
        pool_push(files->searchers, prepare_search(files, file));
}

void mapped_files_set_time(struct mapped_files *files, uint64_t time_ns)
{
    files->time_ns = time_ns;
}

/* OUTDATED if the file has changed since; else 0, or while it may change again, its change time. */
static int64_t version_of(const struct mapped_files *files, const struct mapped_file *file)
{
    if (!files->store || file->first_mapping.file.build_id_size > 0)
        return 0;
    autofd int fd = guarded_glance(file->path);
    int64_t changed_ns = file_changed_ns(fd);
    if (is_after_moment(files->meta, changed_ns, file->mapped_ns))
        return OUTDATED;
    return files->recorded_ns == INT64_MAX ? changed_ns : 0;
}

struct mapped_file *mapped_files_add(struct mapped_files *files, const struct perf_record *record)
{
    struct mapped_file sought = {(char *)record->parts[PART_TEXT].bytes, record->mapping,
                                 record->time_ns, .state = CODE_PENDING};
    if (is_anonymous(sought.path))
        return NULL;
    struct mapped_file *file = g_hash_table_lookup(files->all, &sought);
    if (!file && (sought.version = version_of(files, &sought)))
        file = g_hash_table_lookup(files->all, &sought);
    if (file)
        return file;
    file = g_memdup2(&sought, sizeof(sought));
    file->path = g_strdup(sought.path);
    g_hash_table_add(files->all, file);
    /* perf lists the files that had samples, so these will be needed. */
    if (g_hash_table_contains(files->meta->build_ids, file->path))
        mapped_files_expect(files, file);
    return file;
}

static const struct binary_search *await_search(struct mapped_files *files,
                                                struct mapped_file *file)
{
    if (!file->search) {
        g_autoptr(GError) shortage = NULL;
        shortage_outlast(search_binary, prepare_search(files, file), files, &shortage);
        end_search(file, shortage, files);
    }
    LOCK_SCOPE(&files->lock);
    while (!file->search->ended)
        g_cond_wait(&files->search_ended, &files->lock);
    return file->search;
}

static void search_elsewhere(struct mapped_files *files, struct mapped_file *file)
{
    struct binary_search *search = file->search;
    const char *id = sole_build_id(search->build_ids);
    autoptr(binary) binary =
        *id ? moved_binary_load(files->elsewhere, files->store, id, file->path) : NULL;
    if (binary && fits_mapping(binary, &file->first_mapping)) {
        load_result_clear(&search->result);
        search->result.binary = g_steal_pointer(&binary);
    }
}

static enum code_state find_binary(struct mapped_files *files, struct mapped_file *file)
{
    const struct binary_search *search = await_search(files, file);
    if (!search->result.binary)
        search_elsewhere(files, file);
    enum code_state state = load_result_state(&search->result);
    /* What had a build ID was ELF when it ran. */
    if (state == CODE_GENERATED && search->build_ids->len)
        state = CODE_BAD_BINARY;
    if (state == CODE_HAS_TABLE || state == CODE_GENERATED || files->notices++ >= MAX_NOTICES)
        return state;
    if (state == CODE_PENDING)
        notice("stacks stop at %s: %s", file->path, search->result.error->message);
    else
        notice("stacks stop at %s", search->result.error->message);
    return state;
}

void mapped_files_load(struct mapped_files *files, struct mapped_file *file)
{
    if (file->code || binary_ids_are_full(files->ids))
        return;
    file->is_injected = is_injected(file);
    file->state = files->store ? find_binary(files, file) : CODE_FILE_GONE;
    struct binary_entry *code =
        binary_ids_add(files->ids, file->search ? file->search->result.binary : NULL, file->path);
    if (file->search && !code->binary && *sole_build_id(file->search->build_ids))
        code->absent =
            (struct absent_binary){g_strdup(sole_build_id(file->search->build_ids)),
                                   file->first_mapping.file_offset, file->first_mapping.size};
    file->code = code;
}
