#include "sampler/files.h"

#include "base/text.h"
#include "binaries/trail.h"
#include "tables/table.h"

#include <bpf/bpf.h>
#include <string.h>
#include <xxhash.h>

/* Loaders mostly wait for workers and disks, and one hung file must not hold up the rest. */
#define LOADER_THREADS 4
#define MAX_NOTICES 20
/* Processes that share a file which we may not read would otherwise take turns for ever. */
#define MAX_TRIES 64
/* A frugal sampler forgets what it has not needed for this many ticks: about ten minutes. */
#define FRUGAL_IDLE_TICKS 6000
#define FRUGAL_MAX_FILES 1024

struct file_load {
    struct file_report report;
    struct binary *binary;
    GError *error;
};

struct files {
    struct program *program;
    struct binary_store *store;
    struct codes *codes;
    struct arenas *arenas;
    GHashTable *by_key;
    GThreadPool *loaders;
    file_loaded loaded;
    void *context;
    bool frugal;
    unsigned pending, notices;
};

static guint hash_key(const void *key)
{
    return (guint)XXH3_64bits(key, sizeof(struct file_key));
}

static gboolean equal_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_key)) == 0;
}

/* The inode's address changes when the kernel evicts it, and its ctime when it is unlinked. */
static bool is_reported_file(int fd, const struct file_report *report, void *program)
{
    struct file_key key;
    if (!program_file_key(program, fd, &key))
        return false;
    key.inode_address = report->key.inode_address;
    if (file_stamp(fd).ctime_ns == 0)
        key.ctime_ns = report->key.ctime_ns;
    return equal_keys(&key, &report->key);
}

static void run_load(void *job, void *context)
{
    struct file_load *load = job;
    struct files *files = context;
    load->binary = binary_load_reported(files->store, &load->report, is_reported_file,
                                        files->program, &load->error);
    files->loaded(load, files->context);
}

void file_load_free(struct file_load *load)
{
    g_clear_pointer(&load->binary, binary_unref);
    g_clear_error(&load->error);
    g_free(load);
}

struct files *files_new(struct program *program, struct binary_store *store, bool frugal,
                        uint64_t table_memory_bytes, file_loaded loaded, void *context)
{
    struct files *files = g_new(struct files, 1);
    *files = (struct files){
        .program = program,
        .store = store,
        .codes = codes_new(program),
        .arenas = arenas_new(program, table_memory_bytes),
        .by_key = g_hash_table_new_full(hash_key, equal_keys, NULL, g_free),
        .loaders = g_thread_pool_new_full(run_load, files, g_free, frugal ? 2 : LOADER_THREADS,
                                          true, NULL),
        .loaded = loaded,
        .context = context,
        .frugal = frugal,
    };
    return files;
}

void files_free(struct files *files)
{
    g_thread_pool_free(files->loaders, true, true);
    g_hash_table_unref(files->by_key);
    arenas_free(files->arenas);
    codes_free(files->codes);
    g_free(files);
}

struct file *files_find(const struct files *files, const struct file_key *key)
{
    return g_hash_table_lookup(files->by_key, key);
}

static struct file *add_file(struct files *files, const struct file_key *key)
{
    struct file *file = g_new0(struct file, 1);
    file->key = *key;
    file->added_at = files->program->shared->clock;
    g_hash_table_insert(files->by_key, &file->key, file);
    return file;
}

static void publish(struct files *files, const struct file *file)
{
    bpf_map_update_elem(files->program->files_fd, &file->key, &file->entry, BPF_ANY);
}

static void release_code(struct files *files, struct file *file)
{
    struct code *code = g_steal_pointer(&file->code);
    if (code && --code->file_count == 0) {
        arenas_unload(files->arenas, code->id);
        codes_retire(files->codes, code);
    }
}

static void load_table(struct files *files, const struct code *code, bool needed)
{
    if (arenas_load(files->arenas, code->id, binary_table(code->binary), needed))
        binary_release_pages(code->binary);
}

/* Gives the file its code and its entry. @binary is NULL unless @state is CODE_HAS_TABLE. */
static void settle(struct files *files, struct file *file, enum code_state state,
                   struct binary *binary, const char *path)
{
    file->entry.state = state;
    if (state != CODE_GENERATED)
        file->code = codes_add(files->codes, binary, path);
    if (file->code) {
        file->code->file_count++;
        file->entry.binary_id = file->code->id;
    } else if (state != CODE_GENERATED) {
        file->entry.state = CODE_BAD_BINARY;
    }

    size_t count = 0;
    const struct table_segment *text = binary ? table_segments(binary_table(binary), &count) : NULL;
    if (file->code && count) {
        file->entry.text_file_offset = text->file_offset;
        file->entry.text_size = text->size;
    }
    if (file->code && binary && (!files->frugal || file->waiting.length))
        load_table(files, file->code, file->waiting.length);
    publish(files, file);
}

bool files_add_vdso(struct files *files, GError **error)
{
    autoptr(binary) vdso = binary_load_vdso(files->store, error);
    if (vdso)
        settle(files, add_file(files, &(struct file_key){0}), CODE_HAS_TABLE, vdso, "[vdso]");
    return vdso;
}

/* "c/b/a/" becomes "/a/b/c". */
static void order_path(char path[REPORT_PATH_BYTES])
{
    path[REPORT_PATH_BYTES - 1] = '\0';
    if (!*path || *path == '/')
        return;
    g_strreverse(path);
    for (char *name = path + 1, *end; name[-1]; name = end + 1) {
        end = strchrnul(name, '/');
        char separator = *end;
        *end = '\0';
        g_strreverse(name);
        *end = separator;
    }
}

static void start_load(struct files *files, struct file *file, struct file_load *load)
{
    uint32_t tried_pid = ++file->tries < MAX_TRIES ? load->report.pid : EVERY_PID;
    file->entry = (struct file_entry){.state = CODE_PENDING, .tried_pid = tried_pid};
    file->other_pid = 0;
    files->pending++;
    g_thread_pool_push(files->loaders, load, NULL);
}

void files_report(struct files *files, const struct file_report *report)
{
    struct file *file = files_find(files, &report->key);
    if (file && file->entry.state != CODE_FILE_GONE) {
        /* The kernel side may have just marked it as pending again. */
        if (file->entry.state != CODE_PENDING)
            publish(files, file);
        return;
    }
    if (file)
        release_code(files, file);
    else
        file = add_file(files, &report->key);

    struct file_load *load = g_new0(struct file_load, 1);
    load->report = *report;
    order_path(load->report.path);
    order_path(load->report.device_path);
    start_load(files, file, load);
}

static enum code_state state_after(struct files *files, const struct file_load *load)
{
    if (load->binary)
        return CODE_HAS_TABLE;
    if (g_error_matches(load->error, UNSPOOL_ERROR, UNSPOOL_ERROR_GONE))
        return CODE_FILE_GONE;
    if (g_error_matches(load->error, UNSPOOL_ERROR, UNSPOOL_ERROR_NOT_ELF))
        return CODE_GENERATED;
    if (files->notices++ < MAX_NOTICES)
        notice("%s", load->error->message);
    return CODE_BAD_BINARY;
}

struct file *files_finish(struct files *files, struct file_load *load)
{
    struct file *file = files_find(files, &load->report.key);
    enum code_state state = state_after(files, load);
    g_clear_error(&load->error);
    files->pending--;
    if (state == CODE_FILE_GONE && file->tries < MAX_TRIES && file->other_pid &&
        file->other_pid != load->report.pid) {
        load->report.pid = file->other_pid;
        load->report.runtime_start = file->other_start;
        load->report.runtime_end = file->other_end;
        start_load(files, file, load);
        return file;
    }

    settle(files, file, state, load->binary, load->report.path);
    file_load_free(load);
    return file;
}

unsigned files_pending(const struct files *files)
{
    return files->pending;
}

void files_need(struct files *files, struct file *file)
{
    if (file->entry.state != CODE_HAS_TABLE)
        return;
    file->code->used_at = files->program->shared->clock;
    load_table(files, file->code, true);
}

/* Use does not keep a file that failed: the cause may pass, and it deserves another try. */
static uint64_t last_use(const struct files *files, const struct file *file)
{
    return file->entry.state == CODE_HAS_TABLE ? codes_last_use(files->codes, file->code)
                                               : file->added_at;
}

/* Among the copies of one binary, the oldest goes first. */
static int compare_use(const void *a, const void *b, void *files)
{
    const struct file *left = *(struct file *const *)a, *right = *(struct file *const *)b;
    uint64_t first = last_use(files, left), second = last_use(files, right);
    if (first == second)
        first = left->added_at, second = right->added_at;
    return (first > second) - (first < second);
}

void files_forget_unused(struct files *files)
{
    codes_collect(files->codes);
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    GHashTableIter each;
    struct file *file;
    g_hash_table_iter_init(&each, files->by_key);
    while (g_hash_table_iter_next(&each, NULL, (void **)&file))
        if (file->entry.state != CODE_PENDING && file->key.inode_address)
            g_ptr_array_add(order, file);
    g_ptr_array_sort_with_data(order, compare_use, files);

    /* Half the slots are left for new codes and for retired ones. */
    guint most = files->frugal ? FRUGAL_MAX_FILES : TABLE_SLOTS / 2;
    uint64_t now = files->program->shared->clock;
    guint count = 0;
    for (; count < order->len; count++) {
        file = order->pdata[count];
        bool idle = files->frugal && last_use(files, file) + FRUGAL_IDLE_TICKS < now;
        if (order->len - count <= most && !idle)
            break;
        bpf_map_delete_elem(files->program->files_fd, &file->key);
        release_code(files, file);
        g_hash_table_remove(files->by_key, &file->key);
    }
    if (count)
        __atomic_fetch_add(&files->program->shared->files_epoch, 1, __ATOMIC_SEQ_CST);
}

struct codes *files_codes(const struct files *files)
{
    return files->codes;
}

uint64_t files_table_bytes(const struct files *files)
{
    return arenas_peak_bytes(files->arenas);
}
