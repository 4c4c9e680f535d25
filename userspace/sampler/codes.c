#include "sampler/codes.h"

#include "binaries/binary.h"

/* Longer than a sample stays in a ring. */
#define RETIRED_TICKS 30

struct retired_code {
    struct code *code;
    uint64_t retired_at;
};

struct codes {
    struct program *program;
    GMutex lock; /* for @slots */
    struct code *slots[TABLE_SLOTS];
    GHashTable *by_binary;
    GArray *retired; /* oldest first */
    uint32_t last_id;
    void (*forget_ids)(void *);
    void *context;
};

struct codes *codes_new(struct program *program, void (*forget_ids)(void *), void *context)
{
    struct codes *codes = g_new0(struct codes, 1);
    codes->program = program;
    codes->forget_ids = forget_ids;
    codes->context = context;
    codes->by_binary = g_hash_table_new(NULL, NULL);
    codes->retired = g_array_new(false, false, sizeof(struct retired_code));
    g_mutex_init(&codes->lock);
    return codes;
}

static void free_code(struct code *code)
{
    g_clear_pointer(&code->binary, binary_unref);
    g_free(code->path);
    g_free(code);
}

void codes_free(struct codes *codes)
{
    for (size_t i = 0; i < TABLE_SLOTS; i++)
        g_clear_pointer(&codes->slots[i], free_code);
    g_hash_table_unref(codes->by_binary);
    g_array_unref(codes->retired);
    g_mutex_clear(&codes->lock);
    g_free(codes);
}

/* 0 if no slot is free. */
static uint32_t next_id(struct codes *codes)
{
    for (size_t tries = 0; tries <= TABLE_SLOTS; tries++) {
        codes->last_id = (codes->last_id + 1) % KERNEL_BINARY_ID;
        if (!codes->last_id)
            codes->forget_ids(codes->context);
        else if (!codes->slots[codes->last_id % TABLE_SLOTS])
            return codes->last_id;
    }
    return 0;
}

struct code *codes_add(struct codes *codes, struct binary *binary, const char *path)
{
    struct code *code = binary ? g_hash_table_lookup(codes->by_binary, binary) : NULL;
    uint32_t id = code ? 0 : next_id(codes);
    if (!id)
        return code;

    code = g_new0(struct code, 1);
    code->id = id;
    code->path = g_strdup(path);
    code->used_at = codes->program->shared->clock;
    if (binary) {
        code->binary = binary_ref(binary);
        g_hash_table_insert(codes->by_binary, binary, code);
    }
    LOCK_SCOPE(&codes->lock);
    return codes->slots[id % TABLE_SLOTS] = code;
}

void codes_retire(struct codes *codes, struct code *code)
{
    g_hash_table_remove(codes->by_binary, code->binary);
    struct retired_code retired = {code, codes->program->shared->clock};
    g_array_append_val(codes->retired, retired);
}

void codes_collect(struct codes *codes)
{
    guint count = 0;
    bool outlived_wrap = false; /* so it may have been cached since, and its ID is still to come */
    for (; count < codes->retired->len; count++) {
        struct retired_code *retired = &g_array_index(codes->retired, struct retired_code, count);
        if (codes_last_use(codes, retired->code) + RETIRED_TICKS > codes->program->shared->clock ||
            retired->retired_at + RETIRED_TICKS > codes->program->shared->clock)
            break;
        g_mutex_lock(&codes->lock);
        codes->slots[retired->code->id % TABLE_SLOTS] = NULL;
        g_mutex_unlock(&codes->lock);
        outlived_wrap |= retired->code->id > codes->last_id;
        free_code(retired->code);
    }
    if (outlived_wrap)
        codes->forget_ids(codes->context);
    g_array_remove_range(codes->retired, 0, count);
}

uint64_t codes_last_use(const struct codes *codes, const struct code *code)
{
    const struct table_slot *slot = &codes->program->shared->slots[code->id % TABLE_SLOTS];
    return MAX(code->used_at, slot->place ? slot->used_at : 0);
}

struct code_source codes_describe(uint32_t binary_id, void *context)
{
    struct codes *codes = context;
    LOCK_SCOPE(&codes->lock);
    struct code *code = codes->slots[binary_id % TABLE_SLOTS];
    if (!code || code->id != binary_id)
        return (struct code_source){NULL, "[unknown]"};
    code->used_at = codes->program->shared->clock;
    return (struct code_source){code->binary, code->path};
}
