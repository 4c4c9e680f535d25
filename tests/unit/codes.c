#include "sampler/codes.h"

#include <criterion/criterion.h>

static struct shared_state shared;
static struct program program = {.shared = &shared};

/* Plays a cache: it has the IDs that have been used since it was last cleared. */
static void forget_ids(void *cached)
{
    g_hash_table_remove_all(cached);
}

static struct code *add_and_cache(struct codes *codes, GHashTable *cached)
{
    struct code *code = codes_add(codes, NULL, "");
    cr_assert(g_hash_table_add(cached, GUINT_TO_POINTER(code->id)), "%u is stale", code->id);
    return code;
}

static void drop(struct codes *codes, struct code *code)
{
    codes_retire(codes, code);
    shared.clock += 100;
    codes_collect(codes);
}

/* With every other slot taken, each new ID is a whole round of the slots past the last. */
static struct code *replace_until_wrap(struct codes *codes, struct code *code, GHashTable *cached)
{
    do {
        drop(codes, code);
        code = add_and_cache(codes, cached);
    } while (code->id > TABLE_SLOTS);
    return code;
}

Test(codes, an_id_is_used_again_only_after_the_caches_have_forgotten_it)
{
    g_autoptr(GHashTable) cached = g_hash_table_new(NULL, NULL);
    struct codes *codes = codes_new(&program, forget_ids, cached);
    struct code *brief = add_and_cache(codes, cached), *lasting = add_and_cache(codes, cached);
    for (int i = 2; i < TABLE_SLOTS; i++)
        add_and_cache(codes, cached);
    cr_assert_eq(replace_until_wrap(codes, brief, cached)->id, 1);

    /* It is cached again after the wrap, and ends before its ID comes round. */
    g_hash_table_add(cached, GUINT_TO_POINTER(lasting->id));
    drop(codes, lasting);
    cr_assert_eq(add_and_cache(codes, cached)->id, 2);
    codes_free(codes);
}
