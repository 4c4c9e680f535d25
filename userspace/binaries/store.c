#include "binaries/store.h"

#include "binaries/binary_fields.h"
#include "binaries/known_paths.h"
#include "tables/table.h"

#include <string.h>

struct binary_store {
    struct cache *cache;
    GMutex lock;
    GHashTable *binaries; /* struct identity to struct binary */
    GHashTable *tables;   /* a key to struct shared_table */
    /* The table keys that some thread is working on. Others wait, and then find its result. */
    GHashTable *claims;
    GCond claim_released;
    struct binary_store_totals totals;
};

/* A table grows in many small steps at first, and each would be a write of all of it. */
#define SAVE_INTERVAL_US (10 * G_TIME_SPAN_SECOND)

static const char *const product_kinds[] = {[PRODUCT_TABLE] = "table", [PRODUCT_NAMES] = "names"};

static unsigned hash_key(const void *key)
{
    return (unsigned)((const XXH128_hash_t *)key)->low64;
}

static gboolean equal_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(XXH128_hash_t)) == 0;
}

static unsigned hash_identity(const void *identity)
{
    return (unsigned)XXH3_64bits(identity, sizeof(struct identity));
}

static gboolean equal_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity)) == 0;
}

struct binary_store *binary_store_open(const char *cache_dir)
{
    struct binary_store *store = g_atomic_rc_box_new0(struct binary_store);
    store->cache = cache_open(cache_dir);
    store->binaries = g_hash_table_new(hash_identity, equal_identities);
    store->tables = g_hash_table_new(hash_key, equal_keys);
    store->claims = g_hash_table_new(hash_key, equal_keys);
    return store;
}

static void clear_store(void *data)
{
    struct binary_store *store = data;
    cache_close(store->cache);
    g_hash_table_unref(store->binaries);
    g_hash_table_unref(store->tables);
    g_hash_table_unref(store->claims);
}

void binary_store_close(struct binary_store *store)
{
    g_atomic_rc_box_release_full(store, clear_store);
}

struct binary_store_totals binary_store_totals(struct binary_store *store)
{
    LOCK_SCOPE(&store->lock);
    return store->totals;
}

struct cache *store_cache(const struct binary_store *store)
{
    return store->cache;
}

char *identity_build_id(const struct identity *identity)
{
    GString *hex = g_string_new(NULL);
    for (uint32_t i = 0; i < identity->build_id_size; i++)
        g_string_append_printf(hex, "%02x", identity->build_id[i]);
    return g_string_free(hex, false);
}

static const struct table *check_table(GBytes *bytes, GError **error)
{
    return table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

static struct block load_block(struct binary_store *store, XXH128_hash_t key, enum product product)
{
    g_autoptr(GBytes) bytes = cache_load(store->cache, key, product_kinds[product]);
    if (!bytes || (product == PRODUCT_TABLE && !check_table(bytes, NULL)))
        return (struct block){0};
    cache_release_pages(bytes);
    return (struct block){g_steal_pointer(&bytes), .mapped = true};
}

/* Without a @key, it is not saved. */
static struct block build_block(struct binary_store *store, const XXH128_hash_t *key,
                                enum product product, struct channel *parser, GError **error)
{
    g_autoptr(GBytes) built = parser ? parser_build(parser, product, error) : NULL;
    if (!built || (product == PRODUCT_TABLE && !check_table(built, error)))
        return (struct block){0};
    GBytes *saved = key ? cache_save(store->cache, *key, product_kinds[product], built) : NULL;
    return saved ? (struct block){saved, .mapped = true}
                 : (struct block){g_steal_pointer(&built), .mapped = false};
}

static struct block build_names(struct binary_store *store, const struct identity *identity,
                                struct channel *parser)
{
    autoptr(cache_writer) writer =
        identity->file_size >= LARGE_BINARY_BYTES ? cache_writer_new(store->cache) : NULL;
    if (writer && !parser_stream_names(parser, cache_writer_add, writer, NULL))
        return (struct block){0};
    GBytes *saved =
        writer ? cache_writer_save(writer, identity->names_key, product_kinds[PRODUCT_NAMES])
               : NULL;
    return saved ? (struct block){saved, .mapped = true}
                 : build_block(store, &identity->names_key, PRODUCT_NAMES, parser, NULL);
}

static struct shared_table *share_table(struct binary_store *store, XXH128_hash_t key)
{
    LOCK_SCOPE(&store->lock);
    struct shared_table *shared = g_hash_table_lookup(store->tables, &key);
    if (shared)
        shared->binaries++;
    return shared;
}

static struct shared_table *make_table(struct binary_store *store, const struct identity *identity,
                                       struct channel *parser, GError **error)
{
    XXH128_hash_t key = identity->table_key;
    bool is_kept = !identity->is_outline;
    struct block cached = is_kept ? load_block(store, key, PRODUCT_TABLE) : (struct block){0};
    int64_t start_us = g_get_monotonic_time();
    struct block block =
        cached.bytes ? cached
                     : build_block(store, is_kept ? &key : NULL, PRODUCT_TABLE, parser, error);
    if (!block.bytes)
        return NULL;

    struct shared_table *shared = g_new(struct shared_table, 1);
    *shared = (struct shared_table){key, 1, block, g_bytes_get_data(block.bytes, NULL)};
    LOCK_SCOPE(&store->lock);
    g_hash_table_insert(store->tables, &shared->key, shared);
    ++*(cached.bytes ? &store->totals.tables_from_cache : &store->totals.tables_built);
    store->totals.table_build_us += cached.bytes ? 0 : g_get_monotonic_time() - start_us;
    return shared;
}

static void release_table(struct binary_store *store, struct shared_table *shared)
{
    LOCK_SCOPE(&store->lock);
    if (--shared->binaries > 0)
        return;
    g_hash_table_remove(store->tables, &shared->key);
    g_bytes_unref(shared->block.bytes);
    g_free(shared);
}

static XXH128_hash_t growth_key(const struct binary *binary)
{
    return XXH3_128bits_withSecret(&binary->identity, sizeof(binary->identity),
                                   cache_secret(binary->store->cache), sizeof(struct cache_secret));
}

static struct growth *growth_new(const struct binary *binary)
{
    struct growth *growth = g_new0(struct growth, 1);
    growth->newest = load_block(binary->store, growth_key(binary), PRODUCT_TABLE).bytes
                         ?: g_bytes_ref(binary->table->block.bytes);
    return growth;
}

void growth_replace(struct growth *growth, GBytes *table)
{
    LOCK_SCOPE(&growth->lock);
    g_bytes_unref(growth->newest);
    growth->newest = table;
}

void growth_save(struct binary *binary)
{
    struct growth *growth = binary->growth;
    if (growth->is_unsaved && *binary->build_id)
        g_bytes_unref(cache_save(binary->store->cache, growth_key(binary),
                                 product_kinds[PRODUCT_TABLE], growth->newest));
    growth->is_unsaved = false;
    growth->next_save_us = g_get_monotonic_time() + SAVE_INTERVAL_US;
}

static struct binary *make_binary(struct binary_store *store, const struct identity *identity,
                                  struct channel *parser, const char *path, GError **error)
{
    struct block names = load_block(store, identity->names_key, PRODUCT_NAMES);
    if (!names.bytes && !parser)
        return NULL;
    struct shared_table *table =
        share_table(store, identity->table_key) ?: make_table(store, identity, parser, error);
    if (!table) {
        g_bytes_unref(names.bytes);
        return NULL;
    }
    /* Damaged symbols cost the names, and leave the stacks whole. */
    if (!names.bytes && !identity->is_outline)
        names = build_names(store, identity, parser);

    struct binary *binary = g_new(struct binary, 1);
    *binary = (struct binary){
        .identity = *identity,
        .store = g_atomic_rc_box_acquire(store),
        .references = 1,
        .table = table,
        .names = names,
        .path = g_strdup(path),
        .build_id = identity_build_id(identity),
        .known_paths = known_paths_new(),
    };
    if (table_has_unread(table->table))
        binary->growth = growth_new(binary);
    return binary;
}

struct binary *store_get(struct binary_store *store, const struct identity *identity,
                         struct channel *parser, const char *path, GError **error)
{
    LOCK_SCOPE(&store->lock);
    while (g_hash_table_contains(store->claims, &identity->table_key))
        g_cond_wait(&store->claim_released, &store->lock);
    struct binary *binary = g_hash_table_lookup(store->binaries, identity);
    if (binary) {
        binary->references++;
        return binary;
    }

    g_hash_table_add(store->claims, (void *)&identity->table_key);
    g_mutex_unlock(&store->lock);
    binary = make_binary(store, identity, parser, path, error);
    g_mutex_lock(&store->lock);
    if (binary)
        g_hash_table_insert(store->binaries, &binary->identity, binary);
    g_hash_table_remove(store->claims, &identity->table_key);
    g_cond_broadcast(&store->claim_released);
    return binary;
}

struct binary *binary_ref(struct binary *binary)
{
    LOCK_SCOPE(&binary->store->lock);
    binary->references++;
    return binary;
}

void binary_unref(struct binary *binary)
{
    struct binary_store *store = binary->store;
    g_mutex_lock(&store->lock);
    bool last = --binary->references == 0;
    if (last)
        g_hash_table_remove(store->binaries, &binary->identity);
    g_mutex_unlock(&store->lock);
    if (!last)
        return;

    if (binary->growth) {
        growth_save(binary);
        g_bytes_unref(binary->growth->newest);
        g_free(binary->growth);
    }
    release_table(store, binary->table);
    g_bytes_unref(binary->names.bytes);
    known_paths_free(binary->known_paths);
    g_free(binary->path);
    g_free(binary->build_id);
    g_free(binary);
    binary_store_close(store);
}
