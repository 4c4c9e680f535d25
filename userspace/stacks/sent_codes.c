#include "stacks/sent_codes.h"

/* The entry, its GBytes, and its slots. */
#define BYTES_PER_CODE 144

struct sent_codes {
    GHashTable *newer, *older; /* sets of struct sent_code */
    size_t newer_bytes, generation_bytes;
};

/* A key is a hash, from a secret start. */
static guint hash_code(const void *code)
{
    return (guint)((const struct sent_code *)code)->key;
}

static gboolean equal_codes(const void *a, const void *b)
{
    const struct sent_code *left = a, *right = b;
    return left->key == right->key && left->space == right->space;
}

static void free_code(void *data)
{
    struct sent_code *code = data;
    g_bytes_unref(code->bytes);
    g_free(code);
}

static GHashTable *generation_new(void)
{
    return g_hash_table_new_full(hash_code, equal_codes, free_code, NULL);
}

struct sent_codes *sent_codes_new(size_t generation_bytes)
{
    struct sent_codes *codes = g_new(struct sent_codes, 1);
    *codes = (struct sent_codes){generation_new(), generation_new(), 0, generation_bytes};
    return codes;
}

void sent_codes_free(struct sent_codes *codes)
{
    g_hash_table_unref(codes->newer);
    g_hash_table_unref(codes->older);
    g_free(codes);
}

size_t sent_codes_generation_bytes(const struct sent_codes *codes)
{
    return codes->generation_bytes;
}

bool sent_codes_add(struct sent_codes *codes, uint64_t space, uint64_t key, const void *bytes,
                    size_t size)
{
    struct sent_code code = {space, key, g_bytes_new(bytes, size), 0, 0};
    if (g_hash_table_add(codes->newer, g_memdup2(&code, sizeof(code))))
        codes->newer_bytes += size + BYTES_PER_CODE;
    if (codes->newer_bytes < codes->generation_bytes)
        return false;
    g_hash_table_unref(codes->older);
    codes->older = codes->newer;
    codes->newer = generation_new();
    codes->newer_bytes = 0;
    return true;
}

struct sent_code *sent_codes_find(const struct sent_codes *codes, uint64_t space, uint64_t key)
{
    struct sent_code sought = {.space = space, .key = key};
    return g_hash_table_lookup(codes->newer, &sought) ?: g_hash_table_lookup(codes->older, &sought);
}
