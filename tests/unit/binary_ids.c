#include "binaries/binary_ids.h"

#include <criterion/criterion.h>

#define SLOTS 16384

static uint64_t now;
static struct binary_ids *ids;
/* Plays a cache: it has the IDs that have been used since it was last cleared. */
static GHashTable *cached;
static unsigned generation;

static void set_up(void)
{
    ids = binary_ids_new(SLOTS, &now);
    cached = g_hash_table_new(NULL, NULL);
}

static void tear_down(void)
{
    binary_ids_free(ids);
    g_hash_table_unref(cached);
}

TestSuite(binary_ids, .init = set_up, .fini = tear_down);

static struct binary_entry *add_and_cache(void)
{
    struct binary_entry *entry = binary_ids_add(ids, NULL, "/file");
    if (binary_ids_were_reused(ids, &generation))
        g_hash_table_remove_all(cached);
    cr_assert(g_hash_table_add(cached, GUINT_TO_POINTER(entry->id)), "%u is stale", entry->id);
    return entry;
}

static void wait_and_collect(uint64_t ticks)
{
    now += ticks;
    binary_ids_collect(ids);
}

static void drop(struct binary_entry *entry)
{
    cr_assert(binary_ids_release(ids, entry));
    wait_and_collect(100);
}

/* With every other slot taken, each new ID is a whole round of the slots past the last. */
static struct binary_entry *replace_until_wrap(struct binary_entry *entry)
{
    do {
        drop(entry);
        entry = add_and_cache();
    } while (entry->id > SLOTS);
    return entry;
}

Test(binary_ids, an_id_is_used_again_only_after_the_caches_have_forgotten_it)
{
    struct binary_entry *brief = add_and_cache(), *lasting = add_and_cache();
    for (int i = 2; i < SLOTS; i++)
        add_and_cache();
    cr_assert_null(binary_ids_add(ids, NULL, "/one too many"));
    cr_assert_eq(replace_until_wrap(brief)->id, 1);

    /* It is cached again after the wrap, and ends before its ID comes round. */
    g_hash_table_add(cached, GUINT_TO_POINTER(lasting->id));
    drop(lasting);
    cr_assert_eq(add_and_cache()->id, 2);
}

Test(binary_ids, a_released_id_is_described_until_samples_stop_asking)
{
    struct binary_entry *entry = add_and_cache();
    uint32_t id = entry->id;
    cr_assert_str_eq(binary_ids_describe(ids, id + SLOTS)->path, "[unknown]");
    binary_ids_release(ids, entry);
    for (int i = 0; i < 5; i++) {
        wait_and_collect(20);
        cr_assert_str_eq(binary_ids_describe(ids, id)->path, "/file");
    }
    wait_and_collect(100);
    cr_assert_str_eq(binary_ids_describe(ids, id)->path, "[unknown]");
}
