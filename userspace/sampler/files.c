#include "sampler/files.h"

#include "base/pool.h"
#include "base/text.h"
#include "binaries/growing_table.h"
#include "tables/table.h"

#include <bpf/bpf.h>
#include <string.h>
#include <xxhash.h>

#define MAX_NOTICES 20
/* Processes that share a file which we may not read would otherwise take turns for ever. */
#define MAX_TRIES 64
/* After a shortage, a file is left alone for this long, doubled for each earlier try. */
#define RETRY_TICKS 10ULL
#define MAX_RETRY_DOUBLINGS 9
/* For one worker, which takes a millisecond or two for each. The rest are asked for again. */
#define MAX_UNREAD_OFFSETS 512

struct files {
    struct program *program;
    struct binary_store *store;
    struct binary_ids *ids;
    unsigned id_generation; /* of the kernel side's rule cache */
    struct arenas *arenas;
    GHashTable *by_key;
    struct pool *loaders, *spare_loader;
    file_loaded loaded;
    void *context;
    GQueue parked;    /* of loads, oldest first */
    GQueue postponed; /* the same, after a shortage: these are not preloaded */
    GSList *to_infer; /* the files that have unread offsets, and no job for them */
    bool preloads;
    unsigned loading, large_loading, notices;
};

static guint hash_key(const void *key)
{
    return (guint)XXH3_64bits(key, sizeof(struct file_key));
}

static gboolean equal_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_key)) == 0;
}

static void attempt_load(void *load, void *context)
{
    const struct files *files = context;
    file_load_attempt(load, files->store);
}

static void end_load(void *load, const GError *shortage, void *context)
{
    const struct files *files = context;
    file_load_end(load, shortage);
    files->loaded(load, files->context);
}

static void free_file(void *data)
{
    struct file *file = data;
    g_clear_pointer(&file->parked.data, file_load_free);
    g_free(file);
}

struct files *files_new(struct program *program, struct binary_store *store, struct binary_ids *ids,
                        file_loaded loaded, void *context)
{
    struct files *files = g_new(struct files, 1);
    *files = (struct files){
        .program = program,
        .store = store,
        .ids = ids,
        .arenas = arenas_new(program, program->limits.table_bytes),
        .by_key = g_hash_table_new_full(hash_key, equal_keys, NULL, free_file),
        .loaders = pool_new("loader", program->limits.loaders,
                            (struct pool_work){attempt_load, end_load, files}),
        .spare_loader = pool_new("loader", 1, (struct pool_work){attempt_load, end_load, files}),
        .loaded = loaded,
        .context = context,
        .preloads = program->limits.preloads,
    };
    return files;
}

void files_free(struct files *files)
{
    pool_free(files->loaders, (GDestroyNotify)file_load_free);
    pool_free(files->spare_loader, (GDestroyNotify)file_load_free);
    g_hash_table_unref(files->by_key);
    arenas_free(files->arenas);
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
    struct binary_entry *code = g_steal_pointer(&file->code);
    if (!code || !binary_ids_release(files->ids, code))
        return;
    arenas_unload(files->arenas, code->id);
    if (file->entry.is_runtime)
        bpf_map_delete_elem(files->program->runtimes_fd, &code->id);
    if (files->program->context_places_fd >= 0)
        bpf_map_delete_elem(files->program->context_places_fd, &code->id);
}

/* True if the kernel side now has a descriptor by which to walk the binary's language frames. */
static bool publish_runtime(struct files *files, const struct binary_entry *code)
{
    const struct runtime_descriptor *runtime = binary_runtime(code->binary);
    /* Frames that are on the native stack are still walked, and a perf map may name them. */
    if (!runtime || runtime->kind == RUNTIME_OTHER || runtime->flags == RUNTIME_ON_STACK)
        return false;
    if (bpf_map_update_elem(files->program->runtimes_fd, &code->id, runtime, BPF_NOEXIST) != 0)
        return errno == EEXIST;
    files->program->shared->runtimes_added++;
    return true;
}

static void load_table(struct files *files, const struct binary_entry *code, bool needed)
{
    if (arenas_load(files->arenas, code->id, table_of_bytes(code->table), needed))
        binary_release_pages(code->binary);
}

/* After the file's entry, so that the searches that this starts find both. */
static void publish_context(struct files *files, const struct binary_entry *code)
{
    const struct context_places *places = binary_context(code->binary);
    if (!places || files->program->context_places_fd < 0)
        return;
    /* A binary's use is known only while its table is loaded. */
    load_table(files, code, true);
    bpf_map_update_elem(files->program->context_places_fd, &code->id, places, BPF_NOEXIST);
    files->program->shared->contexts_added++;
}

/* Gives the file its code and its entry. @binary is NULL unless @state is CODE_HAS_TABLE. */
static void settle(struct files *files, struct file *file, enum code_state state,
                   struct binary *binary, const char *path)
{
    file->entry.state = (uint16_t)state;
    if (state != CODE_GENERATED)
        file->code = binary_ids_add(files->ids, binary, path);
    if (binary_ids_were_reused(files->ids, &files->id_generation))
        program_clear_quick_cache(files->program);
    if (file->code)
        file->entry.binary_id = file->code->id;
    else if (state != CODE_GENERATED)
        file->entry.state = CODE_BAD_BINARY;

    file->entry.is_runtime = file->code && binary && publish_runtime(files, file->code);

    size_t count = 0;
    const struct table_segment *text = binary ? table_segments(binary_table(binary), &count) : NULL;
    if (file->code && count) {
        file->entry.text_file_offset = text->file_offset;
        file->entry.text_size = text->size;
    }
    if (file->code && binary && (files->program->limits.preloads || file->waiting.length))
        load_table(files, file->code, file->waiting.length);
    publish(files, file);
    if (file->code && binary)
        publish_context(files, file->code);
}

bool files_add_vdso(struct files *files, GError **error)
{
    autoptr(binary) vdso = binary_load_vdso(files->store, error);
    if (vdso)
        settle(files, add_file(files, &(struct file_key){0}), CODE_HAS_TABLE, vdso, VDSO_PATH);
    return vdso;
}

static void start_load(struct files *files, struct file *file, struct file_load *load)
{
    file->entry.tried_pid = ++file->tries < MAX_TRIES ? load->seen.pid : EVERY_PID;
    const struct limits *limits = &files->program->limits;
    bool overtakes =
        limits->has_spare_loader && !file_is_large(file) && files->large_loading >= limits->loaders;
    files->loading++;
    files->large_loading += file_is_large(file);
    pool_push(overtakes ? files->spare_loader : files->loaders, load);
}

static GQueue *queue_of(struct files *files, const struct file *file)
{
    return file->retry_at ? &files->postponed : &files->parked;
}

static void park(struct files *files, struct file *file, struct file_load *load)
{
    file->parked.data = load;
    g_queue_push_tail_link(queue_of(files, file), &file->parked);
}

static void unpark(struct files *files, struct file *file)
{
    g_queue_unlink(queue_of(files, file), &file->parked);
    file->retry_at = 0;
    start_load(files, file, g_steal_pointer(&file->parked.data));
}

/* Only a few at a time, so that a file which a sample needs never queues behind thousands. */
static void preload(struct files *files)
{
    while (files->preloads && files->parked.head &&
           files->loading < 2 * files->program->limits.loaders) {
        const struct file_load *load = files->parked.head->data;
        unpark(files, files_find(files, &load->key));
    }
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

    struct file_load *load = file_load_new(files->program, report);
    file->entry = (struct file_entry){.state = CODE_PENDING};
    file->other_pid = 0;
    park(files, file, load);
    if (file_is_large(file))
        unpark(files, file);
    preload(files);
}

/* Files that are gone are too common for a notice each. */
static void notice_failure(struct files *files, const struct file_load *load, enum code_state state)
{
    if (state == CODE_PENDING && !load->was_noticed && files->notices++ < MAX_NOTICES)
        notice("cannot load %s for now: %s", load->seen.path, load->result.error->message);
    if (state == CODE_BAD_BINARY && files->notices++ < MAX_NOTICES)
        notice("%s", load->result.error->message);
}

static bool has_offset(const GArray *offsets, uint32_t file_offset)
{
    for (guint i = 0; i < offsets->len; i++)
        if (g_array_index(offsets, uint32_t, i) == file_offset)
            return true;
    return false;
}

void files_want_rules(struct files *files, struct file *file, const uint32_t *file_offsets,
                      size_t count)
{
    if (file->is_inferring)
        return;
    if (!file->unread) {
        file->unread = g_array_new(false, false, sizeof(uint32_t));
        files->to_infer = g_slist_prepend(files->to_infer, file);
    }
    for (size_t i = 0; i < count && file->unread->len < MAX_UNREAD_OFFSETS; i++)
        if (!has_offset(file->unread, file_offsets[i]))
            g_array_append_val(file->unread, file_offsets[i]);
}

void files_start_inferring(struct files *files)
{
    g_autoptr(GSList) all = g_steal_pointer(&files->to_infer);
    for (const GSList *link = all; link; link = link->next) {
        struct file *file = link->data;
        file->is_inferring = true;
        pool_push(files->loaders, file_load_new_inference(&file->key, file->code->binary,
                                                          g_steal_pointer(&file->unread)));
    }
}

static struct file *finish_inference(struct files *files, struct file *file, struct file_load *load)
{
    g_autoptr(GBytes) last = g_bytes_ref(file->code->table);
    binary_entry_update_table(file->code);
    if (file->code->table != last)
        arenas_replace(files->arenas, file->code->id, table_of_bytes(file->code->table));
    file->is_inferring = false;
    file_load_free(load);
    return file;
}

struct file *files_finish(struct files *files, struct file_load *load)
{
    struct file *file = files_find(files, &load->key);
    if (load->unread)
        return finish_inference(files, file, load);
    enum code_state state = load_result_state(&load->result);
    notice_failure(files, load, state);
    files->loading--;
    files->large_loading -= file_is_large(file);
    if (state == CODE_PENDING) {
        load->was_noticed = true;
        file->retry_at = files->program->shared->clock +
                         (RETRY_TICKS << MIN(file->tries - 1, MAX_RETRY_DOUBLINGS));
        park(files, file, load);
        return file;
    }
    if (state == CODE_FILE_GONE && file->tries < MAX_TRIES && file->other_pid &&
        file->other_pid != load->seen.pid) {
        load->seen.pid = file->other_pid;
        load->seen.runtime_start = file->other_start;
        load->seen.runtime_end = file->other_end;
        file->other_pid = 0;
        start_load(files, file, load);
        return file;
    }

    settle(files, file, state, load->result.binary, load->seen.path);
    file_load_free(load);
    preload(files);
    return file;
}

unsigned files_loading(const struct files *files)
{
    return files->loading;
}

void files_stop_preloading(struct files *files)
{
    files->preloads = false;
}

void files_need(struct files *files, struct file *file)
{
    if (file->parked.data && file->retry_at <= files->program->shared->clock)
        unpark(files, file);
    if (file->entry.state != CODE_HAS_TABLE)
        return;
    file->code->used_at = files->program->shared->clock;
    load_table(files, file->code, true);
}

/* Use does not keep a file that failed: the cause may pass, and it deserves another try. */
static uint64_t last_use(const struct files *files, const struct file *file)
{
    if (!file->code || !file->code->binary)
        return MAX(file->added_at, file->retry_at);
    return MAX(file->code->used_at, arenas_last_use(files->arenas, file->code->id));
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

static void forget(struct files *files, struct file *file)
{
    if (file->parked.data)
        g_queue_unlink(queue_of(files, file), &file->parked);
    bpf_map_delete_elem(files->program->files_fd, &file->key);
    release_code(files, file);
    g_hash_table_remove(files->by_key, &file->key);
}

static bool is_worth_keeping(const struct files *files, const struct file *file)
{
    bool got_no_slot = !file->code && file->entry.state == CODE_BAD_BINARY;
    const struct limits *limits = &files->program->limits;
    uint64_t ticks = file->parked.data ? limits->unloaded_file_ticks : limits->loaded_file_ticks;
    /* A sample that waits for one file may go on to need this one. */
    bool may_be_next = file->parked.data && files->large_loading;
    return !got_no_slot &&
           (may_be_next || last_use(files, file) + ticks >= files->program->shared->clock);
}

void files_forget_unused(struct files *files)
{
    binary_ids_collect(files->ids);
    guint before = g_hash_table_size(files->by_key);
    g_autoptr(GList) all = g_hash_table_get_values(files->by_key);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (const GList *link = all; link; link = link->next) {
        struct file *file = link->data;
        bool is_loading = file->entry.state == CODE_PENDING && !file->parked.data;
        if (is_loading || file->is_inferring || !file->key.inode_address)
            continue;
        if (is_worth_keeping(files, file))
            g_ptr_array_add(kept, file);
        else
            forget(files, file);
    }
    unsigned most = files->program->limits.files;
    if (kept->len > most)
        g_ptr_array_sort_with_data(kept, compare_use, files);
    for (guint i = 0; i + most < kept->len; i++)
        forget(files, kept->pdata[i]);
    if (g_hash_table_size(files->by_key) < before)
        __atomic_fetch_add(&files->program->shared->files_epoch, 1, __ATOMIC_SEQ_CST);
}

uint64_t files_table_bytes(const struct files *files)
{
    return arenas_peak_bytes(files->arenas);
}
