#include "binaries/binary_ids.h"

#include "binaries/growing_table.h"

/* Longer than a sample stays in a ring. */
#define RETIRED_TICKS 30

struct retired_entry {
    struct binary_entry *entry;
    uint64_t retired_at;
};

struct binary_ids {
    uint32_t slot_count;
    const uint64_t *clock;
    GMutex lock;         /* for changes to @by_slot, and for other threads' reads */
    GHashTable *by_slot; /* owns the entries */
    GHashTable *by_binary;
    GArray *retired; /* oldest first */
    uint32_t last_id;
    unsigned generation;
};

static void free_entry(void *data)
{
    struct binary_entry *entry = data;
    g_clear_pointer(&entry->binary, binary_unref);
    g_bytes_unref(entry->table);
    g_free(entry->path);
    g_free(entry->absent.build_id);
    g_free(entry);
}

struct binary_ids *binary_ids_new(uint32_t slot_count, const uint64_t *clock)
{
    static const uint64_t stopped_clock;
    struct binary_ids *ids = g_new(struct binary_ids, 1);
    *ids = (struct binary_ids){
        .slot_count = slot_count,
        .clock = clock ?: &stopped_clock,
        .by_slot = g_hash_table_new_full(NULL, NULL, NULL, free_entry),
        .by_binary = g_hash_table_new(NULL, NULL),
        .retired = g_array_new(false, false, sizeof(struct retired_entry)),
    };
    g_mutex_init(&ids->lock);
    return ids;
}

void binary_ids_free(struct binary_ids *ids)
{
    g_hash_table_unref(ids->by_slot);
    g_hash_table_unref(ids->by_binary);
    g_array_unref(ids->retired);
    g_mutex_clear(&ids->lock);
    g_free(ids);
}

static void *slot_of(const struct binary_ids *ids, uint32_t binary_id)
{
    return GUINT_TO_POINTER(binary_id % ids->slot_count);
}

bool binary_ids_are_full(const struct binary_ids *ids)
{
    return g_hash_table_size(ids->by_slot) == ids->slot_count;
}

/* A slot must be free. */
static uint32_t next_id(struct binary_ids *ids)
{
    for (;;) {
        ids->last_id = (ids->last_id + 1) % (MAX_BINARY_IDS + 1);
        if (!ids->last_id)
            ids->generation++;
        else if (!g_hash_table_contains(ids->by_slot, slot_of(ids, ids->last_id)))
            return ids->last_id;
    }
}

void binary_entry_update_table(struct binary_entry *entry)
{
    g_bytes_unref(entry->table);
    entry->table = binary_newest_table(entry->binary);
}

static struct binary_entry *add_entry(struct binary_ids *ids, struct binary *binary,
                                      const char *path)
{
    struct binary_entry *entry = g_new0(struct binary_entry, 1);
    entry->id = next_id(ids);
    entry->path = g_strdup(path);
    entry->used_at = *ids->clock;
    if (binary) {
        entry->binary = binary_ref(binary);
        binary_entry_update_table(entry);
        g_hash_table_insert(ids->by_binary, binary, entry);
    }
    LOCK_SCOPE(&ids->lock);
    g_hash_table_insert(ids->by_slot, slot_of(ids, entry->id), entry);
    return entry;
}

struct binary_entry *binary_ids_add(struct binary_ids *ids, struct binary *binary, const char *path)
{
    struct binary_entry *entry = g_hash_table_lookup(ids->by_binary, binary);
    if (!entry && !binary_ids_are_full(ids))
        entry = add_entry(ids, binary, path);
    if (entry)
        entry->file_count++;
    return entry;
}

bool binary_ids_release(struct binary_ids *ids, struct binary_entry *entry)
{
    if (--entry->file_count)
        return false;
    g_hash_table_remove(ids->by_binary, entry->binary);
    struct retired_entry retired = {entry, *ids->clock};
    g_array_append_val(ids->retired, retired);
    return true;
}

/* Takes the entry out of its slot, unless a sample may still need it. */
static bool take_if_unused(struct binary_ids *ids, const struct retired_entry *retired)
{
    LOCK_SCOPE(&ids->lock);
    return MAX(retired->entry->used_at, retired->retired_at) + RETIRED_TICKS <= *ids->clock &&
           g_hash_table_steal(ids->by_slot, slot_of(ids, retired->entry->id));
}

void binary_ids_collect(struct binary_ids *ids)
{
    guint count = 0;
    for (; count < ids->retired->len; count++) {
        const struct retired_entry *retired =
            &g_array_index(ids->retired, struct retired_entry, count);
        if (!take_if_unused(ids, retired))
            break;
        /* It outlived a wrap, so it may have been cached since, and its ID is still to come. */
        ids->generation += retired->entry->id > ids->last_id;
        free_entry(retired->entry);
    }
    g_array_remove_range(ids->retired, 0, count);
}

bool binary_ids_were_reused(const struct binary_ids *ids, unsigned *generation)
{
    bool changed = *generation != ids->generation;
    *generation = ids->generation;
    return changed;
}

const struct binary_entry *binary_ids_describe(struct binary_ids *ids, uint32_t binary_id)
{
    static const struct binary_entry unknown = {.path = "[unknown]"};
    LOCK_SCOPE(&ids->lock);
    struct binary_entry *entry = g_hash_table_lookup(ids->by_slot, slot_of(ids, binary_id));
    if (!entry || entry->id != binary_id)
        return &unknown;
    entry->used_at = *ids->clock;
    return entry;
}

uint64_t binary_ids_table_bytes(const struct binary_ids *ids)
{
    uint64_t bytes = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, ids->by_binary);
    for (void *entry; g_hash_table_iter_next(&each, NULL, &entry);)
        bytes += g_bytes_get_size(((struct binary_entry *)entry)->table);
    return bytes;
}
